#include "src/profiling/memory/client/ring_writer.h"

#include <sys/mman.h>

#include "src/base/clock.h"
#include "src/base/macros.h"

enum {
  BYTES_PER_WAKEUP = 512 * 1024,
  PREFETCH_BYTES = 2048,
  WAIT_SLICE_US = 20 * 1000,
  MAX_SILENCE_US = 5 * 1000 * 1000,  // With no heartbeat for this long, the daemon counts as gone.
};

void ring_writer_fail(struct ring_writer *writer, enum heap_ending failure) {
  uint32_t generation = writer->generation;
  writer->has_failed = true;
  writer->control->failure = failure;
  writer->control->failed_generation = generation;
  atomic_compare_exchange_strong(&writer->control->generation, &generation, 0);
  ring_writer_wake_reader(writer);
}

void ring_writer_start(struct ring_writer *writer, struct heap_control *control,
                       uint32_t generation) {
  if (writer->ring) munmap(writer->ring - HEAP_RING_OFFSET, HEAP_RING_OFFSET + writer->ring_bytes);
  *writer = (struct ring_writer){control, generation, .ring_bytes = control->ring_bytes};
  // With an old size of zero, this maps the same file again, and needs no descriptor.
  uint8_t *file = mremap(control, 0, HEAP_RING_OFFSET + writer->ring_bytes, MREMAP_MAYMOVE);
  if (file == MAP_FAILED) {
    ring_writer_fail(writer, ENDED_BY_CLIENT_MEMORY);
    return;
  }
  madvise(file, HEAP_RING_OFFSET + writer->ring_bytes, MADV_DONTDUMP);
  writer->ring = file + HEAP_RING_OFFSET;
  control->head = 0;
  control->head_generation = generation;
}

void ring_writer_wake_reader(struct ring_writer *writer) {
  writer->head_at_wakeup = writer->head;
  writer->control->wakeups++;
  heap_futex_wake(&writer->control->wakeups);
}

static bool has_room(const struct ring_writer *writer, size_t bytes) {
  return writer->head - writer->tail <= writer->ring_bytes - bytes;
}

// Time in which this process was stopped does not count.
static uint64_t wait_a_slice(struct ring_writer *writer, uint32_t heartbeat) {
  uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
  ring_writer_wake_reader(writer);
  heap_futex_wait(&writer->control->heartbeat, heartbeat,
                  MIN(writer->control->timeout_us ?: WAIT_SLICE_US, WAIT_SLICE_US));
  return MIN((clock_ns(CLOCK_MONOTONIC) - start_ns) / 1000, 2 * WAIT_SLICE_US);
}

static bool make_room(struct ring_writer *writer, size_t bytes) {
  struct heap_control *control = writer->control;
  for (uint64_t waited_us = 0, silent_us = 0;;) {
    uint32_t heartbeat = control->heartbeat;
    writer->tail = control->tail;
    if (control->generation != writer->generation) return false;
    if (has_room(writer, bytes)) return true;
    if (!control->waits_for_room || !heap_control_has_daemon(control) ||
        (control->timeout_us ? waited_us >= control->timeout_us : silent_us >= MAX_SILENCE_US)) {
      ring_writer_fail(writer, control->waits_for_room ? ENDED_BY_TIMEOUT : ENDED_BY_OVERRUN);
      return false;
    }
    control->is_waiting = true;
    uint64_t slice_us = wait_a_slice(writer, heartbeat);
    control->is_waiting = false;
    waited_us += slice_us;
    silent_us = control->heartbeat == heartbeat ? silent_us + slice_us : 0;
  }
}

static struct heap_record *next_record(const struct ring_writer *writer) {
  return (struct heap_record *)(writer->ring + (writer->head & (writer->ring_bytes - 1)));
}

void *ring_writer_reserve(struct ring_writer *writer, size_t body_bytes) {
  if (writer->has_failed) return NULL;
  size_t room = heap_record_room(body_bytes);
  size_t to_end = writer->ring_bytes - (writer->head & (writer->ring_bytes - 1));
  size_t needed = room + (room > to_end ? to_end : 0);
  if (!has_room(writer, needed) && !make_room(writer, needed)) return NULL;
  if (room > to_end) {
    ring_writer_send(writer, (struct heap_record){
                                 HEAP_PADDING, .body_bytes = to_end - sizeof(struct heap_record)});
  }
  return next_record(writer) + 1;
}

uint64_t ring_writer_send(struct ring_writer *writer, struct heap_record record) {
  record.generation = writer->generation;
  record.sequence = ++writer->sequence;
  *next_record(writer) = record;
  size_t room = heap_record_room(record.body_bytes);
  writer->head += room;
  // The ring is larger than the cache, and the next records would wait for it with the lock held.
  for (size_t ahead = 0; ahead < MIN(room, PREFETCH_BYTES); ahead += 64)
    __builtin_prefetch(
        writer->ring + ((writer->head + PREFETCH_BYTES - ahead) & (writer->ring_bytes - 1)), 1);
  atomic_store_explicit(&writer->control->head, writer->head, memory_order_release);
  if (writer->head - writer->head_at_wakeup >= MIN(writer->ring_bytes / 8, BYTES_PER_WAKEUP))
    ring_writer_wake_reader(writer);
  return record.sequence;
}

void ring_writer_put(struct ring_writer *writer, enum heap_record_kind kind, uint64_t value,
                     const void *body, size_t body_bytes) {
  void *room = ring_writer_reserve(writer, body_bytes);
  if (room && body_bytes) memcpy(room, body, body_bytes);
  if (room) ring_writer_send(writer, (struct heap_record){kind, body_bytes, .value = value});
}
