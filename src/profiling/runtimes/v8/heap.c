#include "src/profiling/runtimes/v8/heap.h"

#include "src/profiling/source_maps/script_code.h"

// The bits of a string's type, and where each form has its fields.
enum { FIRST_OTHER_TYPE = 128, FORM_MASK = 7, IS_ONE_BYTE = 8, IS_UNCACHED = 16 };
enum { FORM_FLAT, FORM_CONS, FORM_EXTERNAL, FORM_SLICED, FORM_THIN = 5 };
enum { FIRST_FIELD = 16, SECOND_FIELD = 24, RESOURCE_DATA = 8 };

enum {
  MAX_ARRAY_BYTES = 4 * 1024 * 1024,
  MAX_NAME_UNITS = 2048,
  MAX_STRING_PARTS = 1024,  // V8 joins the parts of a source before it parses that.
};

static uint64_t fail(struct v8_heap *heap) {
  heap->memory.failed = true;
  return 0;
}

uint64_t v8_heap_field(struct v8_heap *heap, uint64_t object, uint64_t offset) {
  if (!v8_is_object(object)) return fail(heap);
  return remote_memory_number(&heap->memory, object - V8_TAG + offset, sizeof(uint64_t));
}

uint16_t v8_heap_type(struct v8_heap *heap, uint64_t object) {
  return v8_heap_field(heap, v8_heap_field(heap, object, 0), V8_MAP_TYPE);
}

uint64_t v8_heap_expect(struct v8_heap *heap, uint64_t object, uint16_t type) {
  return v8_heap_type(heap, object) == type ? object : fail(heap);
}

static uint32_t array_length(struct v8_heap *heap, uint64_t array) {
  return v8_small_integer(v8_heap_field(heap, array, V8_ARRAY_LENGTH));
}

uint64_t v8_heap_item(struct v8_heap *heap, uint64_t array, uint64_t index) {
  enum { WEAK = 2 };
  if (index >= array_length(heap, array)) return fail(heap);
  return v8_heap_field(heap, array, V8_ARRAY_DATA + index * sizeof(uint64_t)) & ~(uint64_t)WEAK;
}

void v8_heap_read_bytes(struct v8_heap *heap, uint64_t array, size_t offset, struct buffer *out) {
  uint32_t bytes = array_length(heap, array);
  if (!bytes) return;
  uint8_t *room = bytes <= MAX_ARRAY_BYTES ? buffer_room(out, bytes) : NULL;
  if (!room) return (void)fail(heap);
  if (remote_memory_read(&heap->memory, array - V8_TAG + offset, room, bytes)) out->size += bytes;
}

static uint32_t string_length(struct v8_heap *heap, uint64_t string) {
  return v8_heap_field(heap, string, V8_STRING_HASH) >> 32;
}

// A range of a string, and where it goes in the result.
struct string_part {
  uint64_t string;
  uint64_t start, count, place;
};

static void copy_units(struct v8_heap *heap, struct string_part part, uint16_t type,
                       struct script_code *result) {
  uint64_t address = part.string - V8_TAG + FIRST_FIELD;
  if ((type & FORM_MASK) == FORM_EXTERNAL && (type & IS_UNCACHED)) {
    uint64_t resource = v8_heap_field(heap, part.string, FIRST_FIELD);
    address = remote_memory_number(&heap->memory, resource + RESOURCE_DATA, sizeof address);
  } else if ((type & FORM_MASK) == FORM_EXTERNAL) {
    address = v8_heap_field(heap, part.string, SECOND_FIELD);
  }
  size_t width = type & IS_ONE_BYTE ? 1 : 2, result_width = 1 + result->is_two_byte;
  uint8_t *out = (uint8_t *)result->bytes + part.place * result_width;
  address += part.start * width;
  struct memory_range range = {address, part.count * width};
  if (width == result_width && range.bytes > 2 * REMOTE_PAGE_BYTES)
    return (void)heap->read_uncached(heap, &range, 1, out);
  if (width == result_width)
    return (void)remote_memory_read(&heap->memory, address, out, range.bytes);
  for (uint64_t i = 0; i < part.count && !heap->memory.failed; i++) {
    uint16_t unit = remote_memory_number(&heap->memory, address + i * width, width);
    memcpy(out + i * result_width, &unit, result_width);
  }
}

static void copy_string(struct v8_heap *heap, uint64_t string, struct script_code *result) {
  struct string_part parts[MAX_STRING_PARTS + 1] = {{string, .count = result->length}};
  for (size_t count = 1, steps = 0; count && !heap->memory.failed; steps++) {
    struct string_part part = parts[--count];
    if (!part.count) continue;
    uint16_t type = v8_heap_type(heap, part.string), form = type & FORM_MASK;
    if (steps >= MAX_STRING_PARTS || type >= FIRST_OTHER_TYPE ||
        part.start + part.count > string_length(heap, part.string))
      return (void)fail(heap);
    if (form == FORM_FLAT || form == FORM_EXTERNAL) {
      copy_units(heap, part, type, result);
      continue;
    }
    uint64_t first = v8_heap_field(heap, part.string, FIRST_FIELD);
    if (form == FORM_SLICED) {
      part.start += (uint32_t)v8_small_integer(v8_heap_field(heap, part.string, SECOND_FIELD));
    } else if (form == FORM_CONS) {
      uint64_t split = string_length(heap, first);
      uint64_t in_first = MIN(part.count, split - MIN(split, part.start));
      parts[count++] = (struct string_part){v8_heap_field(heap, part.string, SECOND_FIELD),
                                            part.start + in_first - split, part.count - in_first,
                                            part.place + in_first};
      part.count = in_first;
    }
    part.string = first;
    parts[count++] = part;
  }
}

bool v8_heap_read_string(struct v8_heap *heap, uint64_t string, size_t max_units,
                         struct buffer *units) {
  uint16_t type = v8_is_object(string) ? v8_heap_type(heap, string) : FIRST_OTHER_TYPE;
  if (type >= FIRST_OTHER_TYPE || heap->memory.failed) return false;
  struct script_code result = {.length = MIN(string_length(heap, string), max_units),
                               .is_two_byte = !(type & IS_ONE_BYTE)};
  if (!result.length) return false;
  result.bytes = buffer_room(units, script_code_bytes(&result));
  if (!result.bytes) return fail(heap);
  copy_string(heap, string, &result);
  if (!heap->memory.failed) units->size = script_code_bytes(&result);
  return result.is_two_byte;
}

char *v8_heap_read_name(struct v8_heap *heap, uint64_t string) {
  AUTO_BUFFER struct buffer units = {0}, text = {0};
  bool is_two_byte = v8_heap_read_string(heap, string, MAX_NAME_UNITS, &units);
  script_code_append(&(struct script_code){units.data, units.size >> is_two_byte, is_two_byte},
                     &text);
  return buffer_append(&text, "", 1) ? strdup((const char *)text.data) : NULL;
}
