#include "src/push/dictionary.h"

#include "src/profiling/runtimes/runtimes.h"
#include "src/tracing/wire.h"

enum {
  VALUE_TEXT = 1,
  VALUE_NUMBER = 3,
  ATTRIBUTE_KEY = 1,
  ATTRIBUTE_VALUE,
  MAPPING_START = 1,
  MAPPING_LIMIT,
  MAPPING_OFFSET,
  MAPPING_FILE,
  MAPPING_ATTRIBUTES,
  LOCATION_MAPPING = 1,
  LOCATION_ADDRESS,
  LOCATION_LINES,
  LOCATION_ATTRIBUTES,
  LINE_FUNCTION = 1,
  LINE_NUMBER,
  FUNCTION_NAME = 1,
  FUNCTION_FILE = 3,
  FUNCTION_START_LINE,
  STACK_LOCATIONS = 1,
  ENTRY_OVERHEAD_BYTES = 4,
};

void dictionary_deinit(struct dictionary *dictionary) {
  for (int table = 0; table < OTLP_TABLE_LIMIT; table++)
    interner_deinit(&dictionary->tables[table]);
  hash_map_deinit(&dictionary->locations);
  hash_map_deinit(&dictionary->mappings);
  VECTOR_FREE(&dictionary->stack);
  buffer_deinit(&dictionary->name);
}

static uint32_t add_bytes(struct dictionary *dictionary, enum dictionary_table table,
                          const void *bytes, size_t size) {
  struct interner *entries = &dictionary->tables[table];
  size_t count = entries->count;
  uint32_t index = size ? interner_keep(entries, bytes, size) : 0;
  dictionary->is_out_of_memory |= size && !index;
  dictionary->bytes += entries->count > count ? size + ENTRY_OVERHEAD_BYTES : 0;
  return index;
}

static uint32_t add_entry(struct dictionary *dictionary, enum dictionary_table table,
                          const struct buffer *entry) {
  dictionary->is_out_of_memory |= entry->failed;
  return add_bytes(dictionary, table, entry->data, entry->size);
}

uint32_t dictionary_string(struct dictionary *dictionary, const char *text) {
  return add_bytes(dictionary, OTLP_STRINGS, text, strlen(text));
}

void otlp_pack_value(struct buffer *out, uint32_t field, const char *text, int64_t number) {
  size_t start = wire_begin(out, field);
  if (text) wire_bytes(out, VALUE_TEXT, text, strlen(text));
  if (!text) wire_number(out, VALUE_NUMBER, number);
  wire_end(out, start);
}

uint32_t dictionary_attribute(struct dictionary *dictionary, const char *key, const char *text,
                              int64_t number) {
  AUTO_BUFFER struct buffer entry = {0};
  wire_number(&entry, ATTRIBUTE_KEY, dictionary_string(dictionary, key));
  otlp_pack_value(&entry, ATTRIBUTE_VALUE, text, number);
  return add_entry(dictionary, OTLP_ATTRIBUTES, &entry);
}

static void pack_index(struct buffer *out, uint32_t field, uint32_t index) {
  wire_packed(out, field, &index, 1);
}

// A mapping is at the addresses that its file gives its code, as a trace's frames are.
static uint32_t add_mapping(struct dictionary *dictionary, uint32_t module) {
  uint32_t index = hash_map_get_id(&dictionary->mappings, module);
  if (index) return index;
  const struct profile *profile = dictionary->profile;
  const struct profile_segment *code = hash_map_get(&profile->segments, module);
  const char *path = profile_module_path(profile, module);
  AUTO_BUFFER struct buffer entry = {0}, hex = {0};
  if (code) {
    wire_number(&entry, MAPPING_START, code->address);
    wire_number(&entry, MAPPING_LIMIT, code->address + code->bytes);
    wire_number(&entry, MAPPING_OFFSET, code->offset);
  }
  wire_number(
      &entry, MAPPING_FILE,
      dictionary_string(
          dictionary, strcmp(path, "/kernel") ? path + text_starts_with(path, "/[") : "[kernel]"));
  for (struct cursor id = profile_build_id(profile, module); id.left;)
    buffer_append_format(&hex, "%02x", cursor_u8(&id));
  if (hex.size)
    pack_index(&entry, MAPPING_ATTRIBUTES,
               dictionary_attribute(dictionary, "process.executable.build_id.gnu",
                                    (const char *)hex.data, 0));
  index = add_entry(dictionary, OTLP_MAPPINGS, &entry);
  dictionary->is_out_of_memory |= index && !hash_map_put_id(&dictionary->mappings, module, index);
  return index;
}

static void pack_line(struct dictionary *dictionary, struct buffer *location,
                      struct named_frame frame, uint32_t start_line) {
  AUTO_BUFFER struct buffer function = {0};
  wire_number(&function, FUNCTION_NAME, dictionary_string(dictionary, frame.function));
  wire_number(&function, FUNCTION_FILE, dictionary_string(dictionary, frame.file));
  wire_number(&function, FUNCTION_START_LINE, start_line);
  size_t start = wire_begin(location, LOCATION_LINES);
  wire_number(location, LINE_FUNCTION, add_entry(dictionary, OTLP_FUNCTIONS, &function));
  wire_number(location, LINE_NUMBER, frame.line);
  wire_end(location, start);
}

// A trace does not say which language a frame is of. Its name may, or else the runtime that called
// it.
static const char *frame_type_of(const struct named_frame *frame, uint32_t calling_runtime) {
  if (!strcmp(frame->path, "/kernel")) return "kernel";
  const char *callers = runtimes_get(calling_runtime)->frame_type;
  if (callers && (frame->is_language || text_starts_with(frame->path, "/[jit")) &&
      !frame->is_runtime)
    return callers;
  // A function of C may have a dot in its name too.
  if (!*frame->file && !frame->is_language && !text_starts_with(frame->path, "/[")) return "native";
  RUNTIMES_EACH (runtime) {
    if ((runtime->names->has_frame && runtime->names->has_frame(frame)) ||
        (frame->is_language && names_match(frame->file, runtime->names->script_files)))
      return runtime->frame_type;
  }
  return frame->is_language ? NULL : "native";
}

static uint32_t add_location(struct dictionary *dictionary, uint32_t id, uint32_t calling_runtime) {
  const struct profile *profile = dictionary->profile;
  struct profile_place place = profile_location(profile, id)->place;
  const struct profile_lines *lines = profile_lines_at(profile, place);
  AUTO_BUFFER struct buffer entry = {0};
  wire_number(&entry, LOCATION_MAPPING, add_mapping(dictionary, place.module));
  wire_number(&entry, LOCATION_ADDRESS, place.address);
  const char *type = NULL;
  for (size_t count = lines ? lines->count : 1, i = 0; i < count; i++) {
    struct named_frame frame = view_frame_at(profile, id, count - 1 - i, &dictionary->name);
    pack_line(dictionary, &entry, frame, lines ? lines->items[i].start : 0);
    if (i == count - 1) type = frame_type_of(&frame, calling_runtime);
  }
  if (type)
    pack_index(&entry, LOCATION_ATTRIBUTES,
               dictionary_attribute(dictionary, "profile.frame.type", type, 0));
  return add_entry(dictionary, OTLP_LOCATIONS, &entry);
}

// Returns the location's index, and notes the runtime whose own file it is in.
static uint32_t find_location(struct dictionary *dictionary, uint32_t id, uint32_t *runtime) {
  enum { RUNTIME_BITS = 4 };
  _Static_assert(RUNTIME_ID_LIMIT <= 1 << RUNTIME_BITS, "a runtime's id fits beside an index");
  uint64_t key = (uint64_t)*runtime << 32 | id;
  uint32_t known = hash_map_get_id(&dictionary->locations, key);
  if (!known) {
    const struct profile_location *location = profile_location(dictionary->profile, id);
    uint32_t own = role_is_language(location->role)
                       ? 0
                       : runtimes_guess_from_path(
                             profile_module_path(dictionary->profile, location->place.module));
    known = add_location(dictionary, id, *runtime) << RUNTIME_BITS | (own ?: *runtime);
    dictionary->is_out_of_memory |= !known || !hash_map_put_id(&dictionary->locations, key, known);
  }
  *runtime = known & ((1 << RUNTIME_BITS) - 1);
  return known >> RUNTIME_BITS;
}

static uint32_t add_marker(struct dictionary *dictionary) {
  AUTO_BUFFER struct buffer entry = {0};
  pack_line(dictionary, &entry, (struct named_frame){"[truncated]", .file = ""}, 0);
  return add_entry(dictionary, OTLP_LOCATIONS, &entry);
}

uint32_t dictionary_stack(struct dictionary *dictionary, uint32_t stack) {
  size_t depth;
  const uint32_t *locations = profile_stack(dictionary->profile, stack, &depth);
  if (!VECTOR_RESERVE(&dictionary->stack, depth)) return dictionary->is_out_of_memory = true, 0;
  uint32_t *indexes = dictionary->stack.items, runtime = RUNTIME_NONE;
  for (size_t i = 0; i < depth; i++)
    indexes[depth - 1 - i] = find_location(dictionary, locations[i], &runtime);
  if (depth > MAX_PUSHED_FRAMES) indexes[MAX_PUSHED_FRAMES - 1] = add_marker(dictionary);
  buffer_clear(&dictionary->name);
  wire_packed(&dictionary->name, STACK_LOCATIONS, indexes, MIN(depth, MAX_PUSHED_FRAMES));
  return add_entry(dictionary, OTLP_STACKS, &dictionary->name);
}

void dictionary_pack(const struct dictionary *dictionary, struct buffer *out) {
  for (int table = OTLP_MAPPINGS; table < OTLP_TABLE_LIMIT; table++) {
    wire_bytes(out, table, NULL, 0);
    for (uint32_t id = 1; id <= dictionary->tables[table].ids.highest; id++) {
      const struct interned *entry = interner_get(&dictionary->tables[table], id);
      wire_bytes(out, table, entry->bytes, entry->size);
    }
  }
}
