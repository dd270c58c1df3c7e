#include "src/profiling/runtimes/v8/builtins.h"

#include <elf.h>
#include <stdio.h>

enum { MIN_BUILTINS = 1000, MAX_BUILTINS = 8192, MAX_NAME_BYTES = 128 };
enum { CODE_ALIGNMENT = 32, MAX_PADDING_BYTES = 64, NAME_ROW_BYTES = 24 };

struct section {
  const uint8_t *bytes;
  uint64_t address, size;
};

static struct section read_section(const struct runtime_file *file, const char *name) {
  struct file_section place = file->find_section(file, name);
  const uint8_t *bytes = place.size ? file->read(file, place.address, place.size) : NULL;
  return (struct section){bytes, place.address, bytes ? place.size : 0};
}

// Zero past the end.
static uint64_t word_at(struct section section, uint64_t offset) {
  uint64_t word = 0;
  if (offset + sizeof word <= section.size) memcpy(&word, section.bytes + offset, sizeof word);
  return word;
}

struct places {
  struct section data;
  uint64_t first, row_bytes;
  size_t count;
};

struct place {
  uint64_t offset, size;
};

static struct place place_at(const struct places *places, size_t index) {
  uint64_t word = word_at(places->data, places->first + index * places->row_bytes);
  return (struct place){(uint32_t)word, word >> 32};
}

static bool follows(struct place before, struct place next) {
  return next.size && next.offset % CODE_ALIGNMENT == 0 &&
         next.offset - (before.offset + before.size) - 1 < MAX_PADDING_BYTES;
}

// A row has three numbers, and in Node 20 eight.
static bool find_places(struct section data, struct places *places) {
  static const size_t row_sizes[] = {12, 32};
  for (*places = (struct places){.data = data}; places->first < data.size; places->first += 8) {
    struct place first = place_at(places, 0);
    for (size_t i = 0; !first.offset && first.size && i < COUNT_OF(row_sizes); i++) {
      places->row_bytes = row_sizes[i];
      places->count = 1;
      while (places->count < MAX_BUILTINS &&
             follows(place_at(places, places->count - 1), place_at(places, places->count)))
        places->count++;
      if (places->count >= MIN_BUILTINS) return true;
    }
  }
  return false;
}

static bool is_code(const uint8_t *code, const struct places *places) {
  uint8_t padding = code[place_at(places, 1).offset - 1];
  if (*code == padding) return false;
  for (size_t i = 2; i < places->count; i++)
    if (code[place_at(places, i).offset - 1] != padding) return false;
  return true;
}

// Its address, or zero.
static uint64_t find_code(struct section text, const struct places *places) {
  if (!text.bytes) return 0;
  struct place last = place_at(places, places->count - 1);
  for (uint64_t at = -text.address % CODE_ALIGNMENT; at + last.offset + last.size <= text.size;
       at += CODE_ALIGNMENT)
    if (is_code(text.bytes + at, places)) return text.address + at;
  return 0;
}

// Null unless a short string lies at the address.
static const char *string_at(struct section data, uint64_t address) {
  uint64_t offset = address - data.address;
  if (offset >= data.size) return NULL;
  const char *text = (const char *)data.bytes + offset;
  return memchr(text, '\0', MIN(data.size - offset, MAX_NAME_BYTES)) ? text : NULL;
}

static bool has_string(struct section data, uint64_t address, const char *text) {
  const char *found = string_at(data, address);
  return found && !strcmp(found, text);
}

// The table from its first row on, or an empty one.
static struct section find_names(struct section pointers, struct section data) {
  for (uint64_t at = 0; at < pointers.size; at += sizeof(uint64_t)) {
    if (has_string(data, word_at(pointers, at), "DeoptimizationEntry_Eager") &&
        has_string(data, word_at(pointers, at + NAME_ROW_BYTES), "DeoptimizationEntry_Lazy"))
      return (struct section){pointers.bytes + at, .size = pointers.size - at};
  }
  return (struct section){0};
}

// A copy with the pointers that the loader would write, as if it added nothing to them.
static uint8_t *relocate(struct section pointers, struct section relocations) {
  uint8_t *copy = pointers.size < sizeof(uint64_t) ? NULL : malloc(pointers.size);
  if (copy) memcpy(copy, pointers.bytes, pointers.size);
  Elf64_Rela row;
  for (uint64_t at = 0; copy && at + sizeof row <= relocations.size; at += sizeof row) {
    memcpy(&row, relocations.bytes + at, sizeof row);
    uint64_t offset = row.r_offset - pointers.address;
    if (offset <= pointers.size - sizeof row.r_addend)
      memcpy(copy + offset, &row.r_addend, sizeof row.r_addend);
  }
  return copy;
}

void v8_builtins_read(const struct runtime_file *file, struct function_sink *sink) {
  struct section data = read_section(file, ".rodata");
  struct places places;
  uint64_t code = find_places(data, &places) ? find_code(read_section(file, ".text"), &places) : 0;
  if (!code) return;
  struct section pointers = read_section(file, ".data.rel.ro");
  AUTO_FREE uint8_t *copy = relocate(pointers, read_section(file, ".rela.dyn"));
  struct section names = find_names((struct section){copy, .size = copy ? pointers.size : 0}, data);
  if (!names.size) names = find_names(data, data);  // The file is not position-independent.
  for (size_t i = 0; i < places.count; i++)
    if (!string_at(data, word_at(names, i * NAME_ROW_BYTES))) return;
  for (size_t i = 0; i < places.count; i++) {
    char name[sizeof "Builtins_" + MAX_NAME_BYTES];
    snprintf(name, sizeof name, "Builtins_%s", string_at(data, word_at(names, i * NAME_ROW_BYTES)));
    struct place place = place_at(&places, i);
    sink->add_function(sink, code + place.offset, place.size, name);
  }
}
