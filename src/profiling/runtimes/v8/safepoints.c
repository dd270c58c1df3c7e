#include "src/profiling/runtimes/v8/safepoints.h"

#include <byteswap.h>

// An entry has the call's end, one more than the index, one more than the exit, for Maglev a byte,
// and a set of registers.
struct v8_safepoint v8_safepoint_find(struct v8_heap *heap, const struct v8_code *code,
                                      uint64_t offset) {
  enum { MAGLEV_HEADER_BYTES = 16, MAX_ENTRIES = 64 * 1024 };
  struct remote_memory *memory = &heap->memory;
  uint64_t table = code->start + code->size;
  uint64_t head = table + (heap->layout.major >= V8_FIRST_WITH_SLOT_COUNT ? 4 : 0);
  uint32_t count = remote_memory_number(memory, head, 4);
  uint32_t sizes = remote_memory_number(memory, head + 4, 4);
  size_t register_bytes = sizes >> 1 & 7, pc_bytes = sizes >> 4 & 7, index_bytes = sizes >> 7 & 7;
  uint64_t entry = code->is_maglev ? table + MAGLEV_HEADER_BYTES : head + 8;
  for (uint32_t i = 0; (sizes & 1) && !code->is_gone && i < MIN(count, MAX_ENTRIES); i++) {
    uint32_t call_end = remote_memory_number(memory, entry, pc_bytes);
    uint32_t exit = remote_memory_number(memory, entry + pc_bytes + index_bytes, pc_bytes) - 1;
    if (exit != UINT32_MAX && (call_end == offset || exit == offset))
      return (struct v8_safepoint){call_end,
                                   remote_memory_number(memory, entry + pc_bytes, index_bytes) - 1};
    entry += 2 * pc_bytes + index_bytes + code->is_maglev + register_bytes;
  }
  return (struct v8_safepoint){0};
}

// V8 writes relocations backwards. Each has a tag, a step in the code, and its data.
struct __attribute__((packed)) exit_relocations {
  uint32_t index;
  uint8_t index_step, index_tag, reason, reason_step, reason_tag;
  uint32_t inlining;
  uint8_t inlining_step, inlining_tag;
  uint32_t offset;
  uint8_t offset_step, offset_tag;
};

bool v8_safepoint_find_position(struct v8_heap *heap, const struct v8_code *code, uint32_t index,
                                struct v8_position *position) {
  enum { STREAM_RELOCATIONS = 16 };
  enum { OFFSET_TAG = 0x47, INLINING_TAG = 0x4b, REASON_TAG = 0x4f, INDEX_TAG = 0x53 };
  uint64_t stream = code->start - heap->layout.stream_header_bytes + V8_TAG;
  AUTO_BUFFER struct buffer bytes = {0};
  v8_heap_read_bytes(heap, v8_heap_field(heap, stream, STREAM_RELOCATIONS), V8_ARRAY_DATA, &bytes);
  for (size_t at = 0; at + sizeof(struct exit_relocations) <= bytes.size; at++) {
    const struct exit_relocations *exit = (const struct exit_relocations *)(bytes.data + at);
    if (bswap_32(exit->index) != index || exit->index_tag != INDEX_TAG ||
        exit->reason_tag != REASON_TAG || exit->inlining_tag != INLINING_TAG ||
        exit->offset_tag != OFFSET_TAG || exit->index_step || exit->reason_step ||
        exit->inlining_step)
      continue;
    *position =
        (struct v8_position){(int32_t)bswap_32(exit->offset), (int32_t)bswap_32(exit->inlining)};
    return position->offset >= 0;
  }
  return false;
}
