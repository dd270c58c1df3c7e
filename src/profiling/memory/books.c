#include "src/profiling/memory/books.h"

#include <math.h>

#include "src/base/macros.h"

enum { BYTES_BITS = 41 };  // Sites take the other 23.
#define MAX_BYTES ((UINT64_C(1) << BYTES_BITS) - 1)

void heap_books_deinit(struct heap_books *books) {
  callstack_trie_deinit(&books->trie);
  hash_map_deinit(&books->site_numbers);
  hash_map_deinit(&books->blocks);
  VECTOR_FREE(&books->sites);
}

uint64_t heap_books_weigh(uint64_t size, uint64_t interval_bytes) {
  if (!size || size >= interval_bytes) return size;
  return llround((double)size / -expm1(-(double)size / (double)interval_bytes));
}

// A site that has not changed since the peak still holds what it held then.
struct heap_amount heap_books_at_peak(const struct heap_books *books,
                                      const struct heap_site *site) {
  if (site->saved_peak == books->peak_number) return site->saved;
  return (struct heap_amount){site->allocated.bytes - site->freed.bytes,
                              site->allocated.blocks - site->freed.blocks};
}

static void book(const struct heap_books *books, struct heap_site *site, struct heap_amount *amount,
                 uint64_t bytes) {
  site->saved = heap_books_at_peak(books, site);
  site->saved_peak = books->peak_number;
  site->has_changed = true;
  amount->bytes += bytes;
  amount->blocks++;
}

static uint32_t find_site(struct heap_books *books, const uint32_t *frames, size_t depth) {
  bool is_new = false;
  uint32_t id = books->trie.count < MAX_SITE_FRAMES
                    ? callstack_trie_add(&books->trie, frames, depth, &is_new)
                    : 0;
  if (is_new && books->sites.count < MAX_SITES && VECTOR_PUSH(&books->sites, (struct heap_site){0}))
    hash_map_put_id(&books->site_numbers, id, books->sites.count);
  return hash_map_get_id(&books->site_numbers, id);
}

struct heap_site *heap_books_allocate(struct heap_books *books, const uint32_t *frames,
                                      size_t depth, uint64_t sequence, uint64_t bytes) {
  uint64_t number = find_site(books, frames, depth);
  bytes = MIN(bytes, MAX_BYTES);
  void *packed = (void *)(number << BYTES_BITS | bytes);  // NOLINT(performance-no-int-to-ptr)
  if (!number || books->blocks.count == MAX_LIVE_BLOCKS ||
      !hash_map_put(&books->blocks, sequence, packed))
    return NULL;
  struct heap_site *site = &books->sites.items[number - 1];
  book(books, site, &site->allocated, bytes);
  books->live_bytes += bytes;
  books->peak_number += books->live_bytes > books->peak_bytes;
  books->peak_bytes = MAX(books->peak_bytes, books->live_bytes);
  return site;
}

void heap_books_free(struct heap_books *books, uint64_t sequence) {
  uint64_t packed = (uintptr_t)hash_map_remove(&books->blocks, sequence);
  if (!packed) return;
  struct heap_site *site = &books->sites.items[(packed >> BYTES_BITS) - 1];
  book(books, site, &site->freed, packed & MAX_BYTES);
  books->live_bytes -= packed & MAX_BYTES;
}
