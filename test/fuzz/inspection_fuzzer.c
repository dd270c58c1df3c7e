// A look at the tasks or the threads of any runtime, with any layout and memory.
#include "src/profiling/runtimes/runtimes.h"
#include "test/fuzz/fuzzer.h"

enum { START = 0x1000, MAX_PAGES = 3000 };

static struct cursor memory;
static size_t reads_left;

// Every page has the same bytes, so that any pointer leads somewhere. Only a real process's size
// bounds its lists, so the reads run out.
static bool read_now(struct inspection *unused UNUSED, uint64_t address, void *out, size_t bytes) {
  if (!reads_left || address >> 32) return false;
  reads_left -= MIN(reads_left, 1 + bytes / REMOTE_PAGE_BYTES);
  for (size_t i = 0; i < bytes; i++)
    ((uint8_t *)out)[i] = memory.at[(address + i) % REMOTE_PAGE_BYTES % memory.left];
  return true;
}

static bool fetch(struct remote_memory *unused UNUSED, uint64_t address, uint8_t *page) {
  return read_now(NULL, address, page, REMOTE_PAGE_BYTES);
}

static uint64_t version;

static uint64_t find_symbol(const struct runtime_file *file UNUSED, const char *name) {
  return !strcmp(name, "Py_Version") ? 1 : START + 8 * (hash_bytes(name, strlen(name)) % 64);
}

static bool has_function(const struct runtime_file *file UNUSED, const char *name UNUSED) {
  return true;
}

static struct file_section find_section(const struct runtime_file *file UNUSED, const char *name) {
  return (struct file_section){strcmp(name, ".rodata") ? START : 0,
                               strcmp(name, ".rodata") ? 64 : 0};
}

static const void *read_start(const struct runtime_file *file UNUSED, uint64_t address,
                              size_t bytes) {
  if (address == 1) return &version;
  return address >= START && address - START + bytes <= memory.left ? memory.at + address - START
                                                                    : NULL;
}

FUZZ() {
  uint8_t choice = cursor_u8(&in), minor = cursor_u8(&in);
  const struct runtime *runtime = runtimes[choice / 4 % RUNTIME_ID_LIMIT];
  void (*list)(struct inspection *) = choice & 1 ? runtime->list_tasks : runtime->list_threads;
  if (!list || !in.left) return;
  memory = in;
  reads_left = MAX_PAGES;
  version = 3 << 24 | (8 + minor % 8) << 16;
  struct inspection inspection = {{.hint = choice & 2 ? START : 0, .wants_owners = true},
                                  {.fetch = fetch},
                                  .read_now = read_now};
  runtime->recognize(&(struct runtime_file){has_function, find_symbol, find_section, read_start},
                     &inspection.request.layout);
  list(&inspection);
  inspection_deinit(&inspection);
}
