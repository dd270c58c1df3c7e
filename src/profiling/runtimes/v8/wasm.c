#include "src/profiling/runtimes/v8/wasm.h"

#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/v8/wasm_names.h"
#include "src/profiling/symbols/demangle.h"
#include "src/profiling/symbols/symbol_table.h"

// Offsets, from wasm-objects.tq, managed.h and wasm-code-manager.h.
enum { INSTANCE_MODULE = 32, MODULE_MANAGED = 24, MODULE_SCRIPT = 32 };
enum { FOREIGN_ADDRESS = 8, DESTRUCTOR_POINTER = 24, CODE_START = 8 };
// In a node of a std::map, as libstdc++ has it. The map's header has its root as its parent.
enum { NODE_PARENT = 8, NODE_LEFT = 16, NODE_RIGHT = 24, NODE_KEY = 32, NODE_VALUE = 40 };
enum { MAP_BYTES = 40 };

enum { MAX_MODULE_BYTES = 768, MAX_TREE_DEPTH = 64, MAX_NEW_CODES = 4096 };

struct wasm_module {
  uint64_t address;
  uint64_t codes;  // The address of the tree's header, which the list follows.
  char *file;
  struct wasm_names names;
  VECTOR(struct symbol) known;  // In the order of addresses. A name is a location.
};

static uint64_t word_at(struct v8_heap *heap, uint64_t address) {
  return remote_memory_number(&heap->memory, address, sizeof(uint64_t));
}

// Where a native module has its fields depends on the CPU and the C++ library, so they are found by
// what they lead to.
static bool is_tree_of_codes(struct v8_heap *heap, uint64_t module, uint64_t header) {
  uint64_t first = word_at(heap, header + NODE_LEFT);
  if (first == header)
    return word_at(heap, word_at(heap, word_at(heap, header + MAP_BYTES))) == module;
  uint64_t code = word_at(heap, first + NODE_VALUE), root = word_at(heap, header + NODE_PARENT);
  return word_at(heap, code) == module && word_at(heap, root + NODE_PARENT) == header;
}

static bool is_vector_of_bytes(struct v8_heap *heap, uint64_t vector) {
  return !memcmp(&(uint64_t){word_at(heap, word_at(heap, vector))}, "\0asm\1\0\0\0", 8);
}

static void destroy_module(struct v8_heap *heap, struct wasm_module *module) {
  VECTOR_EACH (code, &module->known)
    definitions_retire(&v8_heap_context(heap)->definitions, code->name);
  VECTOR_FREE(&module->known);
  wasm_names_deinit(&module->names);
  free(module->file);
  free(module);
}

static bool read_module(struct v8_heap *heap, struct wasm_module *module, uint64_t script) {
  uint64_t bytes = 0;
  for (uint64_t offset = 0; offset < MAX_MODULE_BYTES && !(bytes && module->codes); offset += 8) {
    uint64_t field = module->address + offset;
    if (!bytes && is_vector_of_bytes(heap, word_at(heap, field))) bytes = word_at(heap, field);
    if (!module->codes && is_tree_of_codes(heap, module->address, field)) module->codes = field;
  }
  heap->memory.failed = !bytes || !module->codes;
  module->file = v8_heap_read_name(heap, v8_heap_field(heap, script, V8_SCRIPT_NAME));
  return module->file && wasm_names_read(&module->names, &heap->memory, word_at(heap, bytes),
                                         word_at(heap, bytes + 8));
}

static struct wasm_module *find_module(struct v8_heap *heap, uint64_t instance) {
  uint64_t object = v8_heap_field(heap, instance, heap->layout.wasm_instance_link);
  if (heap->layout.major >= V8_FIRST_WITH_TRUSTED_INSTANCE)
    object = v8_heap_field(heap, object, INSTANCE_MODULE);
  uint64_t script =
      v8_heap_expect(heap, v8_heap_field(heap, object, MODULE_SCRIPT), heap->layout.script_type);
  uint64_t destructor =
      v8_heap_field(heap, v8_heap_field(heap, object, MODULE_MANAGED), FOREIGN_ADDRESS);
  uint64_t address = word_at(heap, word_at(heap, destructor + DESTRUCTOR_POINTER));
  // Another module may come to lie at that address, but not with the same script.
  uint64_t key =
      hash_mix(address) ^ v8_heap_field(heap, script, V8_SCRIPT_ID) ^ hash_mix(script << 1);
  if (heap->memory.failed) return NULL;
  struct wasm_module *module = hash_map_get(&heap->wasm_modules, key);
  if (module || heap->bytes > V8_MAX_HEAP_BYTES || !(module = calloc(1, sizeof *module)))
    return module;
  module->address = address;
  if (!read_module(heap, module, script) || !hash_map_put(&heap->wasm_modules, key, module))
    return destroy_module(heap, module), NULL;
  heap->bytes += sizeof *module + module->names.texts.size +
                 module->names.offsets.capacity * sizeof(struct hash_map_slot);
  return module;
}

struct wasm_code {
  uint64_t start;
  uint32_t size;
  int32_t index;  // Negative for a table of jumps.
};

static bool covers(struct v8_heap *heap, const struct wasm_module *module, uint64_t object,
                   uint64_t address, struct wasm_code *code) {
  bool has_hash = heap->layout.major >= V8_FIRST_WITH_SIGNATURE_HASH;
  *code = (struct wasm_code){word_at(heap, object + CODE_START),
                             word_at(heap, object + (has_hash ? 32 : 24)),
                             (int32_t)word_at(heap, object + (has_hash ? 56 : 44))};
  return word_at(heap, object) == module->address && address - code->start < code->size;
}

static bool find_code(struct v8_heap *heap, const struct wasm_module *module, uint64_t address,
                      struct wasm_code *code) {
  uint64_t node = word_at(heap, module->codes + NODE_PARENT), last_before = 0;
  for (int depth = 0; node && depth < MAX_TREE_DEPTH; depth++) {
    bool is_before = word_at(heap, node + NODE_KEY) <= address;
    if (is_before) last_before = word_at(heap, node + NODE_VALUE);
    node = word_at(heap, node + (is_before ? NODE_RIGHT : NODE_LEFT));
  }
  if (last_before && covers(heap, module, last_before, address, code)) return true;
  uint64_t list = word_at(heap, module->codes + MAP_BYTES),
           end = word_at(heap, module->codes + MAP_BYTES + 8);
  for (uint64_t i = 1; i <= MIN((end - list) / 8, MAX_NEW_CODES) && !heap->memory.failed; i++)
    if (covers(heap, module, word_at(heap, end - 8 * i), address, code)) return true;
  return false;
}

static uint32_t add_location(struct v8_heap *heap, const struct wasm_module *module,
                             int32_t index) {
  struct module_context *context = v8_heap_context(heap);
  const char *name = wasm_names_find(&module->names, index);
  name = name ? demangle(name, &context->scratch)
              : buffer_format(&context->scratch, "wasm-function[%d]", index);
  struct source_function function =
      source_function_define(&context->definitions, name, module->file);
  uint32_t location =
      source_function_add_location(&function, &context->definitions, 0, ROLE_COMPILED);
  source_function_retire(&function, &context->definitions);
  return location;
}

uint32_t v8_wasm_locate(struct v8_heap *heap, uint64_t instance, uint64_t address) {
  enum { BYTES_PER_LOCATION = 256 };
  heap->memory.failed = false;
  struct wasm_module *module = find_module(heap, instance);
  if (!module) return 0;
  size_t count = module->known.count,
         place = ranges_count_up_to(module->known.items, count, address);
  struct symbol before = place ? module->known.items[place - 1] : (struct symbol){0};
  if (address - before.start < before.size) return before.name;
  struct wasm_code code;
  if (!find_code(heap, module, address, &code) || heap->memory.failed ||
      code.start < before.start || !VECTOR_PUSH(&module->known, before))
    return 0;
  struct symbol *known = &module->known.items[place];
  memmove(known + 1, known, (count - place) * sizeof *known);
  *known = (struct symbol){code.start, code.size,
                           code.index < 0 ? 0 : add_location(heap, module, code.index)};
  heap->bytes += BYTES_PER_LOCATION;
  return known->name;
}

void v8_wasm_clear(struct v8_heap *heap) {
  struct wasm_module *module;
  HASH_MAP_EACH (module, &heap->wasm_modules) destroy_module(heap, module);
  hash_map_deinit(&heap->wasm_modules);
}
