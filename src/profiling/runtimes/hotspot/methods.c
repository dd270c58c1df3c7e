#include "src/profiling/runtimes/hotspot/methods.h"

#include "src/base/text.h"
#include "src/profiling/runtimes/hotspot/bytecode.h"
#include "src/profiling/runtimes/hotspot/class_names.h"

enum { MAX_SYMBOL_BYTES = 2048, MAX_LINES = 65536 };

struct java_line {
  uint32_t first_bytecode;
  uint32_t number;
};

static uint32_t three_byte_character(const uint8_t *bytes) {
  return (bytes[0] & 0xf) << 12 | (bytes[1] & 0x3f) << 6 | (bytes[2] & 0x3f);
}

// Java's form of UTF-8 has a character past U+FFFF as a pair of surrogates, of three bytes each.
static void append_symbol(struct jvm *jvm, uint64_t symbol, struct buffer *text) {
  uint8_t bytes[MAX_SYMBOL_BYTES];
  uint64_t length = vm_read(&jvm->memory, symbol, jvm->layout.symbol_length);
  size_t size = MIN(length, sizeof bytes);
  remote_memory_read(&jvm->memory, symbol + jvm->layout.symbol_text.offset, bytes, size);
  for (size_t i = 0; i < size; i++) {
    if (bytes[i] == 0xed && i + 5 < size && bytes[i + 1] >> 4 == 0xa) {
      uint32_t high = three_byte_character(bytes + i), low = three_byte_character(bytes + i + 3);
      text_append_character(text, 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)));
      i += 5;
    } else {
      jvm->memory.failed |= !bytes[i];
      buffer_append(text, bytes + i, 1);
    }
  }
  jvm->memory.failed |= !size;
}

// A symbol's first eight bytes have a random hash, its length, and two bytes that count references.
static uint64_t read_symbol_fact(struct jvm *jvm, struct validity *validity, uint64_t pointer) {
  uint64_t symbol = jvm_read_fact(jvm, validity, pointer, (struct vm_field){0, 8}) & ~UINT64_C(1);
  jvm_read_fact(jvm, validity, symbol,
                (struct vm_field){jvm->layout.symbol_length.offset ? 2 : 4, 4});
  return symbol;
}

static int32_t next_signed(struct vm_numbers *numbers) {
  uint32_t number = vm_numbers_next(numbers);
  return (int32_t)(number >> 1 ^ -(number & 1));
}

// The table follows the bytecode. A byte holds two small steps, or says that two numbers follow.
static void read_lines(struct jvm *jvm, struct java_method *method, uint64_t end) {
  enum { LONG_STEPS = 0xff };
  struct vm_numbers numbers = {&jvm->memory, method->code + method->code_bytes, jvm->major_version};
  struct java_line line = {0};
  while (numbers.address < end && method->lines.count < MAX_LINES) {
    uint8_t steps = remote_memory_number(&jvm->memory, numbers.address++, 1);
    if (!steps) return;
    line.first_bytecode += steps == LONG_STEPS ? next_signed(&numbers) : steps >> 3;
    line.number += steps == LONG_STEPS ? next_signed(&numbers) : steps & 7;
    if (!VECTOR_PUSH(&method->lines, line)) return;
  }
}

static void define(struct jvm *jvm, struct java_method *method, uint64_t class_name, uint64_t name,
                   uint64_t source) {
  AUTO_BUFFER struct buffer text = {0}, file = {0};
  append_symbol(jvm, class_name, &text);
  if (!text.size) return;
  class_names_make_stable(&text);
  const uint8_t *slash = memrchr(text.data, '/', text.size);
  if (source) {
    buffer_append(&file, text.data, slash ? slash + 1 - text.data : 0);
    append_symbol(jvm, source, &file);
  }
  for (size_t i = 0; i < text.size; i++)
    if (text.data[i] == '/') text.data[i] = '.';
  buffer_append(&text, ".", 1);
  append_symbol(jvm, name, &text);
  if (!jvm->memory.failed && buffer_append(&text, "", 1) && buffer_append(&file, "", 1)) {
    method->bytes = text.size + 2 * file.size;
    jvm->bytes += method->bytes;
    method->function =
        source_function_define(&jvm->context->definitions, (char *)text.data, (char *)file.data);
  }
}

static bool read_method(struct jvm *jvm, uint64_t address, struct java_method *method) {
  enum { HAS_LINES = 1 };
  struct remote_memory *memory = &jvm->memory;
  const struct vm_layout *layout = &jvm->layout;
  struct validity *validity = &method->validity;
  memory->failed = false;
  uint64_t body = jvm_read_fact(jvm, validity, address, layout->method_body);
  uint64_t pool = jvm_read_fact(jvm, validity, body, layout->body_pool);
  uint64_t holder = jvm_read_fact(jvm, validity, pool, layout->pool_class);
  // Or a class could return between two checks, to addresses that another has had meanwhile.
  jvm_read_fact(jvm, validity, holder, vm_layout_class_serial(layout));
  uint64_t entries = pool + layout->pool_size.offset;
  uint64_t class_name = read_symbol_fact(jvm, validity, holder + layout->class_name.offset);
  uint64_t name = read_symbol_fact(
      jvm, validity, entries + 8 * jvm_read_fact(jvm, validity, body, layout->body_name));
  uint64_t source =
      vm_read(memory, pool, layout->pool_source) ?: vm_read(memory, holder, layout->class_source);
  if (source) source = remote_memory_number(memory, entries + 8 * source, 8) & ~UINT64_C(1);
  method->code = body + layout->body_size.offset;
  method->code_bytes = vm_read(memory, body, layout->body_code_bytes);
  if (!memory->failed && (vm_read(memory, body, layout->body_flags) & HAS_LINES))
    read_lines(jvm, method, body + 8 * vm_read(memory, body, layout->body_bytes));
  method->may_call = bytecode_may_call(memory, method->code, method->code_bytes);
  define(jvm, method, class_name, name, source);
  return method->function.name;
}

static void destroy(struct jvm *jvm, struct java_method *method) {
  jvm->bytes -= method->bytes;
  source_function_retire(&method->function, &jvm->context->definitions);
  VECTOR_FREE(&method->lines);
  free(method);
}

struct java_method *java_method_find(struct jvm *jvm, uint64_t address) {
  struct java_method *method = hash_map_get(&jvm->methods, address);
  if (method && !method->validity.is_gone) return method;
  if (method) destroy(jvm, hash_map_remove(&jvm->methods, address));
  method = address % 8 || jvm->bytes > MAX_JVM_BYTES ? NULL : calloc(1, sizeof *method);
  if (!method) return NULL;
  if (!read_method(jvm, address, method) || !hash_map_put(&jvm->methods, address, method))
    return destroy(jvm, method), NULL;
  size_t bytes = sizeof *method + method->lines.capacity * sizeof(struct java_line);
  method->bytes += bytes;
  jvm->bytes += bytes;
  return method;
}

// The table is in the order of the source, which is not always that of the bytecode.
uint32_t java_method_line(const struct java_method *method, int64_t bytecode) {
  struct java_line best = {0};
  VECTOR_EACH (line, &method->lines)
    if (line->first_bytecode <= MAX(bytecode, 0) && line->first_bytecode >= best.first_bytecode)
      best = *line;
  return best.number;
}

void java_methods_clear(struct jvm *jvm) {
  struct java_method *method;
  HASH_MAP_EACH (method, &jvm->methods) destroy(jvm, method);
  hash_map_deinit(&jvm->methods);
}
