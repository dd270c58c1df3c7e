#include "src/profiling/memory/ring_reader.h"

void ring_reader_begin_pass(struct ring_reader *reader) {
  if (reader->control->head_generation != reader->generation) return;
  reader->head = reader->control->head;
  reader->is_corrupted |= reader->head - reader->tail > reader->ring_bytes;
}

static bool has_sound_body(const struct heap_record *record) {
  enum { REGISTER_BYTES = HEAP_REGISTER_COUNT * sizeof(uint64_t) };
  switch (record->kind) {
    case HEAP_PADDING:
      return true;
    case HEAP_ALLOCATION:
      return record->body_bytes >= REGISTER_BYTES &&
             record->body_bytes - REGISTER_BYTES <= HEAP_MAX_STACK_BYTES;
    case HEAP_MAPPING:
      return record->body_bytes < HEAP_MAX_LINE_BYTES;
    case HEAP_RUNTIME_COPY:
      return record->body_bytes <= RUNTIME_MAX_COPY_BYTES && record->value < RUNTIME_ID_LIMIT;
    case HEAP_REGION_MAPPED:
    case HEAP_REGION_UNMAPPED:
    case HEAP_REGION_MOVED:
    case HEAP_REGION_MEASURED:
      return record->body_bytes == sizeof(struct heap_region);
    case HEAP_FREE:
    case HEAP_TEMPORARY_FREE:
    case HEAP_MAPPINGS_START:
    case HEAP_MAPPINGS_UNKNOWN:
      return !record->body_bytes;
    default:
      return false;
  }
}

const uint8_t *ring_reader_peek(struct ring_reader *reader, struct heap_record *record) {
  while (!reader->is_corrupted && reader->tail != reader->head) {
    size_t offset = reader->tail & (reader->ring_bytes - 1);
    memcpy(record, reader->ring + offset, sizeof *record);
    atomic_signal_fence(memory_order_seq_cst);  // Or the compiler might read the ring again.
    uint64_t room = heap_record_room(record->body_bytes);
    bool is_older = record->generation != reader->generation &&
                    (int32_t)(record->generation - reader->generation) < 0;
    reader->is_corrupted =
        room > reader->head - reader->tail || room > reader->ring_bytes - offset ||
        !(is_older || (record->generation == reader->generation &&
                       record->sequence == reader->sequence + 1 && has_sound_body(record)));
    if (reader->is_corrupted) break;
    if (!is_older) return reader->ring + offset + sizeof *record;
    reader->tail += room;
  }
  return NULL;
}

void ring_reader_advance(struct ring_reader *reader, const struct heap_record *record) {
  enum { PREFETCH_BYTES = 2048 };
  uint64_t room = heap_record_room(record->body_bytes);
  reader->tail += room;
  reader->sequence++;
  // Each header says where the next one is, so without this every record would wait for memory.
  for (size_t ahead = 0; ahead < room && ahead < PREFETCH_BYTES; ahead += 64)
    __builtin_prefetch(reader->ring +
                       ((reader->tail + PREFETCH_BYTES - ahead) & (reader->ring_bytes - 1)));
}

void ring_reader_end_pass(struct ring_reader *reader) {
  struct heap_control *control = reader->control;
  bool has_moved = atomic_exchange(&control->tail, reader->tail) != reader->tail;
  control->heartbeat++;
  if (has_moved && control->is_waiting) heap_futex_wake(&control->heartbeat);
}
