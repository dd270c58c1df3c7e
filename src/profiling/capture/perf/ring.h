// A kernel ring of perf records, read in place. It belongs to the loop thread.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_RECORD_BYTES = 64 * 1024 };

// Positions count bytes since the ring was made. All zeros is a ring that is not mapped.
struct ring {
  struct perf_event_mmap_page *control;
  const uint8_t *data;
  uint64_t size;      // A power of two.
  uint64_t position;  // Of the next record.
  uint64_t released;  // The kernel may overwrite what lies before this.
};

// Sets errno on failure.
bool ring_map(struct ring *ring, int fd, size_t bytes);
void ring_unmap(struct ring *ring);

// The end of what the kernel has finished writing.
static inline uint64_t ring_head(const struct ring *ring) {
  return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static inline void ring_release(struct ring *ring) {
  ring->released = ring->position;
  __atomic_store_n(&ring->control->data_tail, ring->position, __ATOMIC_RELEASE);
}

// Records are aligned to 8 bytes, so no word or header wraps.
static inline const void *ring_at(const struct ring *ring, uint64_t position) {
  return ring->data + (position & (ring->size - 1));
}

// The record at a position. One that wraps is copied to `scratch`, of MAX_RECORD_BYTES.
const struct perf_event_header *ring_record(const struct ring *ring, uint64_t position,
                                            void *scratch);
