#include "src/profiling/capture/perf/ring.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool ring_map(struct ring *ring, int fd, size_t bytes) {
  size_t page = getpagesize();
  uint8_t *base = mmap(NULL, page + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (base == MAP_FAILED) return false;
  *ring = (struct ring){.control = (void *)base, .data = base + page, .size = bytes};
  return true;
}

void ring_unmap(struct ring *ring) {
  if (ring->control) munmap(ring->control, getpagesize() + ring->size);
  *ring = (struct ring){0};
}

const struct perf_event_header *ring_record(const struct ring *ring, uint64_t position,
                                            void *scratch) {
  const struct perf_event_header *header = ring_at(ring, position);
  size_t before_end = ring->data + ring->size - (const uint8_t *)header;
  if (header->size <= before_end) return header;
  memcpy(mempcpy(scratch, header, before_end), ring->data, header->size - before_end);
  return scratch;
}
