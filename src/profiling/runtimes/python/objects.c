#include "src/profiling/runtimes/python/objects.h"

#include "src/base/text.h"
#include "src/profiling/runtimes/runtime_stack.h"

enum { MAX_INTERPRETERS = 1024, MAX_ITEMS = 1 << 16, MAX_TYPE_NAME_BYTES = 32 };

static uint64_t number_at(const struct python_objects *objects, uint64_t address, size_t bytes) {
  return remote_memory_number(&objects->inspection->memory, address, bytes);
}

// The newest interpreter comes first.
bool python_objects_open(struct python_objects *objects, struct inspection *inspection) {
  struct python_build build =
      python_build_place(python_build_of(&inspection->request.layout), inspection->request.bias);
  *objects = (struct python_objects){inspection, build, .layout = python_build_objects(&build)};
  if (!objects->layout) return false;
  objects->runtime =
      build.runtime.is_slot ? python_word(objects, build.runtime.address) : build.runtime.address;
  uint64_t next = python_word(objects, objects->runtime + build.layout.first_interpreter);
  for (int i = 0; next && i < MAX_INTERPRETERS; i++) {
    objects->interpreter = next;
    next = python_word(objects, next + build.layout.interpreter_next);
  }
  return objects->interpreter;
}

static uint64_t type_of(const struct python_objects *objects, uint64_t object) {
  return may_be_pointer(object) ? python_word(objects, object + objects->build.layout.object_type)
                                : 0;
}

bool python_is_a(const struct python_objects *objects, uint64_t object, const char *type) {
  uint64_t found = type_of(objects, object);
  if (!may_be_pointer(found)) return false;
  char name[MAX_TYPE_NAME_BYTES];
  remote_memory_string(&objects->inspection->memory,
                       python_word(objects, found + objects->layout->type_name), name, sizeof name);
  return !strcmp(name, type);
}

// A table of indexes comes first, and then the entries. Each ends with a key and a value, and from
// 3.11 has no hash before those if all the keys are strings.
static void open_keys(const struct python_objects *objects, uint64_t keys, uint64_t values,
                      struct python_items *items) {
  enum { OLD_SIZE = 8, OLD_COUNT = 32, OLD_INDEXES = 40 };
  const struct python_object_layout *layout = objects->layout;
  if (layout->keys_indexes) {
    uint64_t index_bits = number_at(objects, keys + layout->keys_index_bits, 1) % 64;
    items->entries = keys + layout->keys_indexes + (UINT64_C(1) << index_bits);
    items->entry_bytes = number_at(objects, keys + layout->keys_kind, 1) ? 16 : 24;
    items->count = python_word(objects, keys + layout->keys_count);
  } else {
    uint64_t size = python_word(objects, keys + OLD_SIZE);
    items->entries = keys + OLD_INDEXES + size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : 4);
    items->entry_bytes = 24;
    items->count = python_word(objects, keys + OLD_COUNT);
  }
  items->values = values ? values + layout->values_items : 0;
}

bool python_items_next(const struct python_objects *objects, struct python_items *items) {
  const struct python_object_layout *layout = objects->layout;
  if (!items->entry_bytes && python_is_a(objects, items->dict, "dict"))
    open_keys(objects, python_word(objects, items->dict + layout->dict_keys),
              python_word(objects, items->dict + layout->dict_values), items);
  while (items->index < MIN(items->count, MAX_ITEMS)) {
    uint64_t index = items->index++, end = items->entries + (index + 1) * items->entry_bytes;
    items->key = python_word(objects, end - 16);
    items->value = python_word(objects, items->values ? items->values + 8 * index : end - 8);
    if (items->key && items->value) return true;
  }
  return false;
}

void python_append_text(const struct python_objects *objects, uint64_t object,
                        size_t max_characters, struct buffer *out) {
  enum { COMPACT = 8, ASCII = 16 };
  const struct python_layout *layout = &objects->build.layout;
  uint64_t state = number_at(objects, object + layout->text_state, 4) >> layout->text_kind_bit % 32;
  if (!(state & COMPACT) || !python_is_a(objects, object, "str")) return;
  uint64_t start = object + (state & ASCII ? layout->ascii_bytes : layout->compact_bytes);
  uint64_t length = python_word(objects, object + layout->text_length), width = MIN(state % 8, 4);
  for (uint64_t i = 0; i < MIN(length, max_characters); i++)
    text_append_character(out, number_at(objects, start + i * width, width));
}

static uint64_t find_item(const struct python_objects *objects, struct python_items items,
                          const char *name) {
  AUTO_BUFFER struct buffer text = {0};
  size_t length = strlen(name);
  while (python_items_next(objects, &items)) {
    if (python_word(objects, items.key + objects->build.layout.text_length) != length) continue;
    buffer_clear(&text);
    python_append_text(objects, items.key, length, &text);
    if (text.data && text.size == length && !memcmp(text.data, name, length)) return items.value;
  }
  return 0;
}

uint64_t python_global(const struct python_objects *objects, const char *module, const char *name) {
  uint64_t modules =
      python_word(objects, objects->interpreter + objects->build.layout.interpreter_modules);
  uint64_t found = find_item(objects, (struct python_items){.dict = modules}, module);
  if (!python_is_a(objects, found, "module")) return 0;
  return find_item(objects, (struct python_items){.dict = python_first_field(objects, found)},
                   name);
}

// From 3.11 an instance has only its values, until somebody asks for its dictionary. They hang from
// the word before that dictionary's, in 3.12 from the same word with a tag, and later they follow
// the object.
uint64_t python_attribute(const struct python_objects *objects, uint64_t object, const char *name) {
  const struct python_object_layout *layout = objects->layout;
  uint64_t type = type_of(objects, object), minor = objects->build.minor;
  uint64_t slot = layout->dict_before_object
                      ? object - layout->dict_before_object
                      : object + python_word(objects, type + layout->type_dict_offset);
  struct python_items items = {.dict = python_word(objects, slot)};
  if (!type) return 0;
  if (layout->type_keys && !may_be_pointer(items.dict)) {
    uint64_t values = minor == 11   ? python_word(objects, slot - 8)
                      : minor == 12 ? items.dict + 1
                                    : object + python_word(objects, type + layout->type_bytes);
    open_keys(objects, python_word(objects, type + layout->type_keys), values, &items);
  }
  return find_item(objects, items, name);
}

// From 3.12 the count of digits lies above three flags.
uint64_t python_number(const struct python_objects *objects, uint64_t object) {
  enum { DIGIT_BITS = 30, MAX_DIGITS = 3 };
  uint64_t count = python_first_field(objects, object) >> (objects->build.minor >= 12 ? 3 : 0);
  uint64_t digits = object + objects->layout->head_bytes + 8, number = 0;
  if (count > MAX_DIGITS || !python_is_a(objects, object, "int")) return 0;
  while (count--) number = number << DIGIT_BITS | number_at(objects, digits + 4 * count, 4);
  return number;
}
