#include "src/profiling/runtimes/v8/functions.h"

#include "src/profiling/runtimes/v8/positions.h"
#include "src/profiling/runtimes/v8/script_places.h"
#include "src/profiling/source_maps/script_code.h"

#define WALK_STEP static
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/v8/lookup.h"

#define MAX_SOURCE_UNITS (128 * MIB)

struct v8_script {
  struct script_places places;
  VECTOR(uint32_t) line_starts;  // Of all lines but the first.
};

struct heap_lookup {
  struct v8_lookup lookup;
  struct v8_heap *heap;
};

WALK_INLINE bool v8_read(struct v8_lookup *lookup, void *out, __u32 bytes, __u64 address) {
  return remote_memory_read(&((struct heap_lookup *)lookup)->heap->memory, address, out, bytes);
}

// False unless the shared info is that of a function in a script.
static bool identify(struct v8_heap *heap, uint64_t shared, struct heap_lookup *found) {
  *found = (struct heap_lookup){{.layout = heap->layout}, heap};
  heap->memory.failed = false;
  return v8_heap_expect(heap, shared, heap->layout.shared_type) &&
         v8_identify(&found->lookup, shared) &&
         v8_heap_expect(heap, found->lookup.identity.script, heap->layout.script_type);
}

static void destroy_script(struct v8_script *script) {
  script_places_deinit(&script->places);
  VECTOR_FREE(&script->line_starts);
  free(script);
}

static bool find_lines(struct v8_script *script, const struct script_code *code) {
  for (size_t i = 0; i < code->length; i++) {
    uint16_t unit = script_code_at(code, i);
    if (!script_code_is_line_end(unit) ||
        (unit == '\r' && i + 1 < code->length && script_code_at(code, i + 1) == '\n'))
      continue;
    if (script->line_starts.count == V8_MAX_HEAP_BYTES / 2 / sizeof(uint32_t) ||
        !VECTOR_PUSH(&script->line_starts, i + 1))
      return false;
  }
  VECTOR_SHRINK(&script->line_starts);
  return true;
}

static struct v8_script *read_script(struct v8_heap *heap, const struct v8_lookup *lookup,
                                     uint64_t key) {
  AUTO_BUFFER struct buffer units = {0};
  AUTO_FREE char *name = v8_heap_read_name(heap, lookup->script_name);
  bool is_two_byte = v8_heap_read_string(heap, lookup->source, MAX_SOURCE_UNITS, &units);
  struct v8_script *script = name && !heap->memory.failed ? calloc(1, sizeof *script) : NULL;
  if (!script) return NULL;
  struct script_facts facts = {name, cursor_over(units.data, units.size), is_two_byte};
  struct script_code code = {units.data, units.size >> is_two_byte, is_two_byte};
  if (!find_lines(script, &code) ||
      !script_places_init(&script->places, heap->reader, heap->space, &facts) ||
      !hash_map_put(&heap->scripts, key, script)) {
    destroy_script(script);
    return NULL;
  }
  heap->bytes += sizeof *script + strlen(name) + script->line_starts.count * sizeof(uint32_t);
  return script;
}

static struct text_position position_in(const struct v8_script *script, uint32_t offset) {
  size_t low = 0, high = script->line_starts.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (script->line_starts.items[middle] <= offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return (struct text_position){low, offset - (low ? script->line_starts.items[low - 1] : 0)};
}

static uint64_t key_of(const struct v8_identity *identity) {
  return v8_mix(v8_mix(0, identity->script), identity->id);
}

static bool is_same(uint32_t sampled, uint32_t now) {
  return (uint16_t)sampled && (uint16_t)now ? sampled == now : sampled >> 16 == now >> 16;
}

static bool are_same(const struct v8_seals *sampled, const struct v8_seals *now, bool with_script) {
  return is_same(sampled->name, now->name) &&
         (!with_script || (is_same(sampled->script_name, now->script_name) &&
                           is_same(sampled->source, now->source)));
}

// `sampled` is null for a function that no sample has identified.
static struct v8_function *read_function(struct v8_heap *heap, struct v8_lookup *lookup,
                                         const struct v8_identity *sampled) {
  const struct v8_identity *identity = &lookup->identity;
  v8_seal(lookup);
  uint64_t script_key = v8_mix(v8_mix(0, identity->script), identity->id >> 32);
  const struct v8_script *script = hash_map_get(&heap->scripts, script_key);
  if (heap->bytes > V8_MAX_HEAP_BYTES ||
      (sampled && !are_same(&sampled->seals, &identity->seals, !script)))
    return NULL;
  AUTO_FREE char *name = v8_heap_read_name(heap, lookup->name);
  if (!name || heap->memory.failed) return NULL;
  script = script ?: read_script(heap, lookup, script_key);
  struct v8_function *function = script ? malloc(sizeof *function) : NULL;
  if (!function || !hash_map_put(&heap->functions, key_of(identity), function))
    return free(function), NULL;
  *function = (struct v8_function){identity->id, name, script, lookup->start, .end = lookup->end};
  heap->bytes += sizeof *function + strlen(name);
  name = NULL;
  return function;
}

static bool identify_again(struct v8_heap *heap, const struct v8_identity *identity,
                           struct heap_lookup *found) {
  return identify(heap, identity->shared, found) &&
         key_of(&found->lookup.identity) == key_of(identity);
}

struct v8_function *v8_function_find(struct v8_heap *heap, const struct v8_identity *identity) {
  struct v8_function *known = hash_map_get(&heap->functions, key_of(identity));
  struct heap_lookup found;
  if (known || !identify_again(heap, identity, &found)) return known;
  return read_function(heap, &found.lookup, identity);
}

struct v8_function *v8_function_find_now(struct v8_heap *heap, uint64_t shared) {
  struct heap_lookup found;
  if (!identify(heap, shared, &found)) return NULL;
  return hash_map_get(&heap->functions, key_of(&found.lookup.identity))
             ?: read_function(heap, &found.lookup, NULL);
}

uint64_t v8_function_read_data(struct v8_heap *heap, const struct v8_identity *identity) {
  struct heap_lookup found;
  return identify_again(heap, identity, &found)
             ? v8_heap_field(heap, identity->shared, V8_SHARED_DATA)
             : 0;
}

uint64_t v8_function_find_bytecodes(struct v8_heap *heap, uint64_t data) {
  enum { INTERPRETER_DATA_BYTECODES = 8 };
  const struct v8_layout *layout = &heap->layout;
  if (v8_heap_type(heap, data) == layout->code_type)
    data = v8_heap_field(heap, data, layout->code_data);
  if (v8_heap_type(heap, data) == layout->interpreter_data_type)
    data = v8_heap_field(heap, data, INTERPRETER_DATA_BYTECODES);
  return v8_heap_expect(heap, data, layout->bytecodes_type);
}

// A table that V8 has put off making is a small integer, or an object with no length.
static void read_positions(struct v8_heap *heap, struct v8_function *function, uint64_t bytecodes) {
  uint64_t table = v8_heap_field(heap, bytecodes, heap->layout.bytecodes_positions);
  if (v8_is_object(table) && !(uint32_t)v8_heap_field(heap, table, V8_ARRAY_LENGTH) &&
      v8_small_integer(v8_heap_field(heap, table, V8_ARRAY_LENGTH)) < (int32_t)(4 * MIB))
    v8_heap_read_bytes(heap, table, V8_ARRAY_DATA, &function->positions);
  function->has_positions = !heap->memory.failed;
  if (!function->has_positions) buffer_clear(&function->positions);
  heap->bytes += function->positions.size;
}

// A loop's last jump has the position of its keyword, and comes after all that the loop holds.
static void read_loops(struct v8_heap *heap, struct v8_function *function, uint64_t shared) {
  if (v8_function_find_now(heap, shared) != function) return;
  uint64_t array = v8_function_find_bytecodes(heap, v8_heap_field(heap, shared, V8_SHARED_DATA));
  AUTO_BUFFER struct buffer bytecodes = {0};
  v8_heap_read_bytes(heap, array, heap->layout.bytecodes_data, &bytecodes);
  if (!function->has_positions) read_positions(heap, function, array);
  if (heap->memory.failed) return;
  struct v8_position_reader reader =
      v8_position_begin(cursor_over(function->positions.data, function->positions.size));
  function->has_loops = true;
  for (int32_t furthest = 0; v8_position_next(&heap->layout, &reader);) {
    int32_t offset = v8_position_unpack(reader.packed).offset;
    furthest = MAX(furthest, offset);
    if (v8_bytecode_at(cursor_over(bytecodes.data, bytecodes.size), reader.code_offset) ==
            heap->layout.loop_bytecode &&
        position_in(function->script, offset).line != position_in(function->script, furthest).line)
      function->has_loops &= VECTOR_PUSH(&function->loops, offset);
  }
  heap->bytes += function->loops.count * sizeof *function->loops.items;
}

bool v8_function_may_close_loop(struct v8_heap *heap, struct v8_function *function, uint64_t shared,
                                int32_t source_offset) {
  if (!function->has_loops) read_loops(heap, function, shared);
  VECTOR_EACH (loop, &function->loops)
    if (*loop == source_offset) return true;
  return !function->has_loops;
}

static uint32_t define(struct v8_heap *heap, struct v8_function *function, uint64_t key,
                       int32_t source_offset, enum frame_role role) {
  if (heap->bytes > 2 * V8_MAX_HEAP_BYTES) return 0;
  struct definition_writer *writer = &v8_heap_context(heap)->definitions;
  const struct v8_script *script = function->script;
  uint32_t offset = source_offset < 0 ? function->start : (uint32_t)source_offset;
  struct text_position at = position_in(script, offset);
  heap->bytes += BYTES_PER_RULE;
  return definitions_keep_id(
      writer, &function->locations, key,
      script_places_add_location(&script->places, writer, function->name,
                                 position_in(script, function->start),
                                 source_offset == V8_UNKNOWN_POSITION ? NULL : &at, role));
}

static uint64_t location_key(int32_t offset, enum frame_role role, bool is_bytecode) {
  return (uint64_t)(uint32_t)offset << 32 | role << 1 | is_bytecode;
}

uint32_t v8_function_locate(struct v8_heap *heap, struct v8_function *function,
                            int32_t source_offset, enum frame_role role) {
  uint64_t key = location_key(source_offset, role, false);
  return hash_map_get_id(&function->locations, key)
             ?: define(heap, function, key, source_offset, role);
}

uint32_t v8_function_locate_bytecode(struct v8_heap *heap, struct v8_function *function,
                                     const struct v8_identity *identity, int32_t bytecode_offset,
                                     enum frame_role role) {
  uint64_t key = location_key(bytecode_offset, role, true);
  uint32_t location = hash_map_get_id(&function->locations, key);
  if (location) return location;
  if (!function->has_positions)
    read_positions(heap, function,
                   v8_function_find_bytecodes(heap, v8_function_read_data(heap, identity)));
  if (!function->has_positions) return v8_function_locate(heap, function, V8_NO_POSITION, role);
  struct cursor table = cursor_over(function->positions.data, function->positions.size);
  return define(heap, function, key, v8_position_find(&heap->layout, table, bytecode_offset).offset,
                role);
}

void v8_functions_clear(struct v8_heap *heap) {
  struct v8_function *function;
  HASH_MAP_EACH (function, &heap->functions) {
    definitions_retire_all(&v8_heap_context(heap)->definitions, &function->locations);
    buffer_deinit(&function->positions);
    VECTOR_FREE(&function->loops);
    free(function->name);
  }
  hash_map_free_all(&heap->functions);
  struct v8_script *script;
  HASH_MAP_EACH (script, &heap->scripts) destroy_script(script);
  hash_map_deinit(&heap->scripts);
  heap->bytes = 0;
}
