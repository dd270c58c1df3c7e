#include "src/profiling/runtimes/hotspot/objects.h"

#include "src/profiling/runtimes/hotspot/vm_flags.h"

enum { MAX_SUPERCLASSES = 64, MAX_FIELDS = 1024, MAX_SYMBOL_BYTES = 256 };
enum { ARRAY_DATA_OFFSET = 4 };  // In the VM's own arrays of small numbers.

static uint64_t number_at(const struct java_heap *heap, uint64_t address, size_t bytes) {
  return remote_memory_number(heap->memory, address, bytes);
}

struct java_heap java_heap_open(struct remote_memory *memory, const struct vm_layout *layout) {
  struct vm_flag classes = vm_flags_find(layout, memory, "UseCompressedClassPointers");
  struct java_heap heap = {
      memory,
      layout,
      vm_read(memory, 0, layout->major_version),
      vm_flags_find(layout, memory, "UseCompressedOops").is_on,
      classes.is_on || !classes.address,
      .has_compact_headers = vm_flags_find(layout, memory, "UseCompactObjectHeaders").is_on};
  if (!vm_flags_find(layout, memory, "UseZGC").is_on) return heap;
  uint64_t colors = vm_read(memory, 0, layout->colors);
  heap.bad_colors = number_at(&heap, vm_read(memory, colors, layout->colors_bad), 8);
  heap.color_shift = number_at(&heap, vm_read(memory, colors, layout->colors_shift), 8) % 64;
  return heap;
}

// A pointer of a bad colour may lead to where the object was.
uint64_t java_heap_root(const struct java_heap *heap, uint64_t address) {
  uint64_t pointer = number_at(heap, address, 8);
  return pointer & heap->bad_colors ? 0 : pointer >> heap->color_shift;
}

// Before version 16 the VM kept the pointer itself. A weak handle has a tag.
uint64_t java_heap_handle(const struct java_heap *heap, uint64_t address) {
  enum { FIRST_WITH_HANDLES = 16, TAGS = 3 };
  return java_heap_root(heap, heap->major_version < FIRST_WITH_HANDLES
                                  ? address
                                  : number_at(heap, address, 8) & ~(uint64_t)TAGS);
}

static uint64_t widen(const struct java_heap *heap, uint64_t narrow, struct vm_field base,
                      struct vm_field shift) {
  return narrow ? vm_read(heap->memory, 0, base) + (narrow << vm_read(heap->memory, 0, shift) % 32)
                : 0;
}

static uint64_t class_of(const struct java_heap *heap, uint64_t object) {
  enum { COMPACT_CLASS_SHIFT = 42 };
  if (!heap->has_narrow_classes) return number_at(heap, object + 8, 8);
  uint64_t narrow = heap->has_compact_headers ? number_at(heap, object, 8) >> COMPACT_CLASS_SHIFT
                                              : number_at(heap, object + 8, 4);
  return widen(heap, narrow, heap->layout->class_base, heap->layout->class_shift);
}

static const char *read_symbol(const struct java_heap *heap, uint64_t symbol, char *out,
                               size_t bytes) {
  size_t length = MIN(vm_read(heap->memory, symbol, heap->layout->symbol_length), bytes - 1);
  remote_memory_read(heap->memory, symbol + heap->layout->symbol_text.offset, out, length);
  out[length] = '\0';
  return out;
}

static bool is_symbol(const struct java_heap *heap, uint64_t symbol, const char *text) {
  char found[MAX_SYMBOL_BYTES];
  return !strcmp(read_symbol(heap, symbol, found, sizeof found), text);
}

static bool has_name(const struct java_heap *heap, uint64_t holder, uint64_t index,
                     const char *name) {
  uint64_t entries =
      vm_read(heap->memory, holder, heap->layout->class_pool) + heap->layout->pool_size.offset;
  return is_symbol(heap, number_at(heap, entries + 8 * index, 8) & ~UINT64_C(1), name);
}

// Up to version 20, a field has six numbers of two bytes. The last two hold its offset and a tag.
static uint64_t find_in_rows(const struct java_heap *heap, uint64_t holder, const char *name) {
  enum { ROW_BYTES = 12, NAME_OFFSET = 2, PLACE_OFFSET = 8, TAG_BITS = 2 };
  uint64_t row = vm_read(heap->memory, holder, heap->layout->class_fields) + ARRAY_DATA_OFFSET;
  uint64_t count = vm_read(heap->memory, holder, heap->layout->class_field_count);
  for (count = MIN(count, MAX_FIELDS); count--; row += ROW_BYTES) {
    if (has_name(heap, holder, number_at(heap, row + NAME_OFFSET, 2), name))
      return number_at(heap, row + PLACE_OFFSET, 4) >> TAG_BITS;
  }
  return 0;
}

// Later it has five numbers of the VM's own kind, and one more for each of three flags in the last.
static uint64_t find_in_stream(const struct java_heap *heap, uint64_t holder, const char *name) {
  enum { NAME, TYPE, OFFSET, ACCESS, FLAGS, NUMBERS, FLAGS_WITH_NUMBERS = 1 | 4 | 16 };
  struct vm_numbers numbers = {
      heap->memory,
      vm_read(heap->memory, holder, heap->layout->class_field_stream) + ARRAY_DATA_OFFSET,
      heap->major_version};
  uint32_t count = vm_numbers_next(&numbers), field[NUMBERS];
  vm_numbers_next(&numbers);  // How many the VM has added.
  for (count = MIN(count, MAX_FIELDS); count--;) {
    for (size_t i = 0; i < NUMBERS; i++) field[i] = vm_numbers_next(&numbers);
    if (has_name(heap, holder, field[NAME], name)) return field[OFFSET];
    for (int more = __builtin_popcount(field[FLAGS] & FLAGS_WITH_NUMBERS); more--;)
      vm_numbers_next(&numbers);
  }
  return 0;
}

// Zero if the object has no such field.
static uint64_t find_field(const struct java_heap *heap, uint64_t object, const char *class_name,
                           const char *field) {
  const struct vm_layout *layout = heap->layout;
  uint64_t holder = object ? class_of(heap, object) : 0;
  for (int i = 0; holder && i < MAX_SUPERCLASSES; i++) {
    if (is_symbol(heap, vm_read(heap->memory, holder, layout->class_name), class_name)) {
      uint64_t offset =
          (layout->class_field_stream.bytes ? find_in_stream : find_in_rows)(heap, holder, field);
      return offset ? object + offset : 0;
    }
    holder = vm_read(heap->memory, holder, layout->class_super);
  }
  return 0;
}

uint64_t java_object_field(const struct java_heap *heap, uint64_t object, const char *class_name,
                           const char *field) {
  uint64_t address = find_field(heap, object, class_name, field);
  if (!heap->has_narrow_objects) return java_heap_root(heap, address);
  return widen(heap, number_at(heap, address, 4), heap->layout->object_base,
               heap->layout->object_shift);
}

void java_object_class_name(const struct java_heap *heap, uint64_t object, char *out,
                            size_t bytes) {
  read_symbol(heap, vm_read(heap->memory, class_of(heap, object), heap->layout->class_name), out,
              bytes);
  for (char *slash = out; (slash = strchr(slash, '/'));) *slash = '.';
}

// An array's length follows its header. Before version 23 its items start at a whole word.
void java_object_append_text(const struct java_heap *heap, uint64_t string, size_t max_characters,
                             struct buffer *out) {
  enum { FIRST_WITH_PACKED_ARRAYS = 23, HIGH_HALF = 0xd800, LOW_HALF = 0xdc00, HALF_BITS = 10 };
  uint64_t array = java_object_field(heap, string, "java/lang/String", "value");
  size_t width = 1 + !!number_at(heap, find_field(heap, string, "java/lang/String", "coder"), 1);
  uint64_t length_at = array + (heap->has_compact_headers ? 8 : heap->has_narrow_classes ? 12 : 16);
  uint64_t at = roundup(length_at + 4, heap->major_version < FIRST_WITH_PACKED_ARRAYS ? 8 : 4);
  uint64_t end = at + MIN(number_at(heap, length_at, 4), max_characters * width);
  for (; array && at < end; at += width) {
    uint32_t character = number_at(heap, at, width);
    if (character >> HALF_BITS == HIGH_HALF >> HALF_BITS && at + width < end) {
      uint32_t low = number_at(heap, at += width, width);
      character = 0x10000 + ((character - HIGH_HALF) << HALF_BITS) + (low - LOW_HALF) % 1024;
    }
    text_append_character(out, character);
  }
}
