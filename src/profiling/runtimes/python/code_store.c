#include "src/profiling/runtimes/python/code_store.h"

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/profiling/modules/source_function.h"

#define MAX_BYTES (64 * MIB)
#define IDLE_NS (5 * NS_PER_S)

struct python_code {
  struct source_function function;  // Has locations by the offset of the bytecode.
  uint64_t used_at_ns;
  size_t bytes;
  bool is_shim;
  int32_t first_line;
  uint32_t table_bytes;
  uint8_t table[];
};

static uint64_t key_of(const struct python_reading *reading, uint64_t fingerprint) {
  return fingerprint ^ hash_mix(reading->process_serial);
}

struct part {
  struct cursor bytes;
  uint64_t character_bytes;
};

static struct part take_part(struct cursor *chain) {
  struct python_record head;
  cursor_read(chain, &head, sizeof head);
  const void *bytes = cursor_take(chain, roundup((uint64_t)(uint32_t)head.number, 8));
  chain->failed |= head.kind != PYTHON_PART;
  return (struct part){cursor_over(bytes, bytes ? (uint32_t)head.number : 0), head.value};
}

// A string has one, two or four bytes for each character. Python stands for a byte of a file's name
// that is not UTF-8 by one half of a surrogate pair.
static const char *text_of(struct part part, struct buffer *text) {
  enum { FIRST_ESCAPED_BYTE = 0xdc80, LAST_ESCAPED_BYTE = 0xdcff };
  size_t width = part.character_bytes;
  for (uint32_t character = 0;
       width && width <= sizeof character && cursor_read(&part.bytes, &character, width);) {
    if (character >= FIRST_ESCAPED_BYTE && character <= LAST_ESCAPED_BYTE) {
      buffer_append(text, &(uint8_t){character}, 1);
    } else {
      text_append_character(text, character);
    }
  }
  return buffer_append(text, "", 1) ? (const char *)text->data : "";
}

void python_codes_add(const struct python_reading *reading, struct python_record head,
                      struct cursor *chain) {
  struct python_codes *codes = reading->codes;
  struct part name = take_part(chain), file = take_part(chain), table = take_part(chain);
  uint64_t key = key_of(reading, head.value);
  if (chain->failed || codes->bytes > MAX_BYTES || hash_map_get(&codes->by_key, key)) return;
  struct python_code *code = malloc(sizeof *code + table.bytes.left);
  if (!code || !hash_map_put(&codes->by_key, key, code)) return free(code);
  AUTO_BUFFER struct buffer name_text = {0}, file_text = {0};
  const char *function = text_of(name, &name_text), *path = text_of(file, &file_text);
  *code = (struct python_code){
      source_function_define(&reading->context->definitions, function, path),
      reading->context->now_ns,
      sizeof *code + table.bytes.left + name_text.size + file_text.size + BYTES_PER_RULE,
      // From 3.13, a shim runs between a call of a class and its __init__.
      .is_shim = !strcmp(path, "__init__") && !strcmp(function, path), head.number,
      table.bytes.left};
  cursor_read(&table.bytes, code->table, code->table_bytes);
  codes->bytes += code->bytes;
}

// A code object's table says which line each of its instructions is from, in one of three formats.
// Before 3.10: pairs of steps, in bytes and in lines, each to where the next line starts.
static int64_t line_in_steps(struct cursor table, int64_t line, int64_t offset) {
  while (table.left >= 2 && (offset -= cursor_u8(&table)) >= 0) line += (int8_t)cursor_u8(&table);
  return line;
}

// In 3.10: pairs of a range's length, and the step to its line.
static int64_t line_in_ranges(struct cursor table, int64_t line, int64_t offset) {
  enum { NO_LINE = -128 };
  while (table.left >= 2) {
    offset -= cursor_u8(&table);
    int8_t step = (int8_t)cursor_u8(&table);
    if (step != NO_LINE) line += step;
    if (offset < 0) return step == NO_LINE ? 0 : line;
  }
  return 0;
}

// Six bits a byte, the lowest first, with the sign in the lowest of all.
static int64_t read_step(struct cursor table) {
  uint64_t bits = 0;
  for (unsigned shift = 0, byte = 64; (byte & 64) && shift < 36; shift += 6) {
    byte = cursor_u8(&table);
    bits |= (uint64_t)(byte & 63) << shift;
  }
  return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

// From 3.11: only an entry's first byte has the top bit. It gives a form, and a length in units of
// two bytes.
static int64_t line_in_entries(struct cursor table, int64_t line, int64_t offset) {
  enum { SAME_LINE = 10, TWO_LINES_ON = 12, NO_LINE = 15 };
  while (table.left) {
    uint8_t head = cursor_u8(&table), form = head >> 3 & 15;
    if (!(head & 128)) continue;
    if (form >= SAME_LINE && form != NO_LINE)
      line += form <= TWO_LINES_ON ? form - SAME_LINE : read_step(table);
    offset -= 2 * (int64_t)(head % 8 + 1);
    if (offset < 0) return form == NO_LINE ? 0 : line;
  }
  return 0;
}

// The line of the bytecode at an offset. Zero if it has none, or the table ends before it.
static uint32_t line_at(struct cursor table, uint32_t minor, int32_t first_line, int32_t offset) {
  int64_t line = offset < 0    ? first_line
                 : minor < 10  ? line_in_steps(table, first_line, offset)
                 : minor == 10 ? line_in_ranges(table, first_line, offset)
                               : line_in_entries(table, first_line, offset);
  return line > 0 && line <= INT32_MAX ? line : 0;
}

uint32_t python_codes_locate(const struct python_reading *reading, struct python_record frame) {
  struct python_code *code = hash_map_get(&reading->codes->by_key, key_of(reading, frame.value));
  if (!code) return 0;
  code->used_at_ns = reading->context->now_ns;
  if (code->is_shim) return PYTHON_NO_FRAME;
  uint32_t location = hash_map_get_id(&code->function.locations, (uint32_t)frame.number);
  if (location || reading->codes->bytes > 2 * MAX_BYTES) return location;
  code->bytes += BYTES_PER_RULE;
  reading->codes->bytes += BYTES_PER_RULE;
  uint32_t line = line_at(cursor_over(code->table, code->table_bytes), reading->minor,
                          code->first_line, frame.number);
  return source_function_locate(&code->function, &reading->context->definitions,
                                (uint32_t)frame.number, line, ROLE_INTERPRETED);
}

struct sweep {
  struct python_codes *codes;
  struct module_context *context;
  uint64_t oldest_ns;
};

static bool drop_if_idle(void *value, void *untyped) {
  struct python_code *code = value;
  const struct sweep *sweep = untyped;
  if (code->used_at_ns >= sweep->oldest_ns) return false;
  sweep->codes->bytes -= code->bytes;
  source_function_retire(&code->function, &sweep->context->definitions);
  free(code);
  return true;
}

// Idleness counts up to the last sweep, so that a long wait for this batch is none.
void python_codes_sweep(struct python_codes *codes, struct module_context *context) {
  if (context->now_ns - codes->swept_at_ns < NS_PER_S) return;
  struct sweep sweep = {codes, context, codes->swept_at_ns - MIN(IDLE_NS, codes->swept_at_ns)};
  hash_map_remove_if(&codes->by_key, drop_if_idle, &sweep);
  codes->swept_at_ns = context->now_ns;
}

void python_codes_clear(struct python_codes *codes, struct module_context *context) {
  hash_map_remove_if(&codes->by_key, drop_if_idle, &(struct sweep){codes, context, UINT64_MAX});
  hash_map_deinit(&codes->by_key);
}
