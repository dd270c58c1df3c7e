#include "src/profiling/runtimes/remote_memory.h"

enum { MAX_PAGES = 1024 };

struct page {
  bool is_read;
  uint8_t bytes[REMOTE_PAGE_BYTES];
};

void remote_memory_forget(struct remote_memory *memory) { hash_map_free_all(&memory->pages); }

static const uint8_t *page_at(struct remote_memory *memory, uint64_t address) {
  struct page *page = hash_map_get(&memory->pages, address);
  if (!page) {
    if (memory->pages.count == MAX_PAGES) remote_memory_forget(memory);
    page = malloc(sizeof *page);
    if (!page || !hash_map_put(&memory->pages, address, page)) return free(page), NULL;
    page->is_read = address && address <= INT64_MAX && memory->fetch(memory, address, page->bytes);
  }
  return page->is_read ? page->bytes : NULL;
}

bool remote_memory_read(struct remote_memory *memory, uint64_t address, void *out, size_t bytes) {
  for (size_t done = 0, part; done < bytes; done += part) {
    uint64_t offset = (address + done) % REMOTE_PAGE_BYTES;
    const uint8_t *page = page_at(memory, address + done - offset);
    if (!page) {
      memset(out, 0, bytes);
      memory->failed = true;
      return false;
    }
    part = MIN(bytes - done, REMOTE_PAGE_BYTES - offset);
    memcpy((uint8_t *)out + done, page + offset, part);
  }
  return true;
}

void remote_memory_string(struct remote_memory *memory, uint64_t address, char *out, size_t bytes) {
  out[bytes - 1] = '\0';
  for (size_t done = 0, part; done < bytes - 1; done += part) {
    part = MIN(bytes - 1 - done, REMOTE_PAGE_BYTES - (address + done) % REMOTE_PAGE_BYTES);
    remote_memory_read(memory, address + done, out + done, part);
    if (memchr(out + done, '\0', part)) return;
  }
}
