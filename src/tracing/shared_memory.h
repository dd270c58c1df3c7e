// The pages that we share with the service, each holding one chunk. We fill a page and name it in
// a commit; the service copies it and frees it. Where memory cannot be shared, the pages are our
// own and the commit carries their bytes. For the loop thread only.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "src/base/error.h"

// The start of a page, as the service reads it.
struct shared_page {
  _Atomic uint32_t state;
  uint32_t reserved;
  _Atomic uint32_t chunk_id;  // The chunk starts here.
  _Atomic uint16_t writer_id;
  _Atomic uint16_t count_and_flags;
  uint8_t fragments[];
};

enum {
  CHUNK_MAX_FRAGMENTS = 1023,
  CHUNK_STARTS_MID_PACKET = 1 << 10,
  CHUNK_ENDS_MID_PACKET = 1 << 11,
};

struct shared_memory {
  uint8_t *base;
  size_t page_bytes;
  size_t page_count;
  size_t search_start;
  size_t used_pages;  // Pages from this index on hold no memory.
  bool is_private;
};

// Maps the service's memory, or with a negative descriptor `private_bytes` of our own.
bool shared_memory_init(struct shared_memory *memory, int fd, size_t private_bytes,
                        size_t page_bytes, struct error *error);
void shared_memory_deinit(struct shared_memory *memory);

static inline struct shared_page *shared_memory_page(const struct shared_memory *memory,
                                                     size_t index) {
  return (struct shared_page *)(memory->base + index * memory->page_bytes);
}

static inline size_t shared_memory_index(const struct shared_memory *memory,
                                         const struct shared_page *page) {
  return ((const uint8_t *)page - memory->base) / memory->page_bytes;
}

// Whether that many pages can be claimed. Only we claim pages, so the answer holds until we do.
bool shared_memory_has_free(const struct shared_memory *memory, size_t pages);

// Claims a free page for an empty chunk, or returns null.
struct shared_page *shared_memory_claim(struct shared_memory *memory, uint16_t writer_id,
                                        uint32_t chunk_id, uint16_t flags);
void shared_memory_complete(struct shared_page *page);

// Frees a complete page of our own memory.
void shared_memory_free(struct shared_page *page);

// Gives the system back the memory of free pages that only a backlog needed.
void shared_memory_shrink(struct shared_memory *memory);

// Takes the pages out of our resident set. None may be in use for writing or await a commit.
void shared_memory_trim(struct shared_memory *memory);
