#include "src/profiling/capture/perf/merge.h"

#include "src/profiling/capture/perf/records.h"

bool merge_reserve(struct merge *merge, size_t more) {
  return VECTOR_RESERVE(&merge->heap, merge->sources.count + more) &&
         VECTOR_RESERVE(&merge->sources, merge->sources.count + more);
}

bool merge_add(struct merge *merge, struct merge_source *source) {
  return merge_reserve(merge, 1) && VECTOR_PUSH(&merge->sources, source);
}

void merge_deinit(struct merge *merge) {
  VECTOR_FREE(&merge->sources);
  VECTOR_FREE(&merge->heap);
}

// False if the source has nothing more for this pass.
static bool look(const struct merge *merge, struct merge_item *item) {
  const struct merge_source *source = item->source;
  if (source->ring.position >= source->end) return false;
  item->time_ns = records_time_at(&source->ring, source->ring.position, source->id_bytes);
  // A record from before the last pass is due whatever its time, since a clock can be set back.
  return item->time_ns <= merge->horizon_ns || source->ring.position < source->old_end;
}

static void sift_down(struct merge *merge, size_t index) {
  struct merge_item *heap = merge->heap.items, item = heap[index];
  for (size_t child; (child = 2 * index + 1) < merge->heap.count; index = child) {
    child += child + 1 < merge->heap.count && heap[child + 1].time_ns < heap[child].time_ns;
    if (item.time_ns <= heap[child].time_ns) break;
    heap[index] = heap[child];
  }
  heap[index] = item;
}

void merge_begin(struct merge *merge, uint64_t now_ns) {
  merge->horizon_ns = now_ns;
  merge->heap.count = 0;
  VECTOR_EACH (source, &merge->sources) {
    (*source)->old_end = (*source)->end;
    (*source)->end = ring_head(&(*source)->ring);
    struct merge_item item = {.source = *source};
    if (look(merge, &item)) merge->heap.items[merge->heap.count++] = item;
  }
  for (size_t i = merge->heap.count / 2; i--;) sift_down(merge, i);
}

// Another CPU wrote the ring, so each line of it is a cache miss. The next records are most likely
// of the same size, which tells where their starts and their last words are.
static void prefetch_records(const struct merge_source *source, size_t size) {
  enum { NEAR_BYTES = 2048, LINE = 64 };
  const struct ring *ring = &source->ring;
  if (size < NEAR_BYTES) {
    __builtin_prefetch(ring_at(ring, ring->position + 8 * LINE));
  } else if (ring->position + size < source->end) {
    for (size_t offset = 0; offset < NEAR_BYTES; offset += LINE)
      __builtin_prefetch(ring_at(ring, ring->position + offset));
    __builtin_prefetch(ring_at(ring, ring->position + 2 * size - 8));
    __builtin_prefetch(ring_at(ring, ring->position + 2 * size));
    __builtin_prefetch(ring_at(ring, ring->position + 2 * size + 16));
  }
}

void merge_advance(struct merge *merge) {
  struct merge_item *first = merge->heap.items;
  struct ring *ring = &first->source->ring;
  const struct perf_event_header *header = ring_at(ring, ring->position);
  ring->position = header->size ? ring->position + header->size : first->source->end;
  prefetch_records(first->source, header->size);
  if (!look(merge, first)) *first = merge->heap.items[--merge->heap.count];
  if (merge->heap.count > 1) sift_down(merge, 0);
}
