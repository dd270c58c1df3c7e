#include "src/profiling/jit/jit_dump.h"

#include <stdio.h>

#include "src/base/macros.h"

enum { CODE_LOAD = 0, CODE_MOVE = 1, DEBUG_INFO = 2, RECORD_HEAD_BYTES = 16, MAX_PART_BYTES = 500 };
#define MAX_FUNCTION_BYTES (256 * MIB)

struct jit_dump jit_dump_read_header(struct cursor header) {
  enum { MAGIC = 0x4a695444, HAS_CYCLES_FOR_TIMES = 1 };
  uint32_t magic = cursor_u32(&header), version = cursor_u32(&header), bytes = cursor_u32(&header);
  cursor_take(&header, 20);
  uint64_t flags = cursor_u64(&header);
  if (header.failed || magic != MAGIC || version > 2 || bytes < JIT_DUMP_HEADER_BYTES)
    return (struct jit_dump){0};
  return (struct jit_dump){bytes, .has_times = !(flags & HAS_CYCLES_FOR_TIMES)};
}

struct reading {
  const struct jit_dump *dump;
  jit_event_visitor *visit;
  void *context;
  const char *function;
  uint64_t record_end;  // In the file.
};

static void visit_part(const struct reading *reading, struct jit_event event, const char *file,
                       uint32_t line) {
  char name[2 * MAX_PART_BYTES + 16];
  if (!event.size) return;
  int function_length = snprintf(name, sizeof name, "%.*s", MAX_PART_BYTES, reading->function);
  if (line && *file)
    snprintf(name + function_length, sizeof name - function_length, "\t%.*s\t%u", MAX_PART_BYTES,
             file, line);
  for (int i = 0; name[i]; i++)
    if (name[i] == '\n' || (name[i] == '\t' && i < function_length)) name[i] = ' ';
  reading->visit(reading->context, event, name);
}

// LLVM adds the size of the ELF header that perf puts in front of the code. Its first line is
// always for the function's first byte.
static uint64_t find_shift(const struct reading *reading, uint64_t start, struct cursor lines) {
  enum { ELF_HEADER_BYTES = 64 };
  return cursor_u64(&lines) == start + ELF_HEADER_BYTES
             ? ELF_HEADER_BYTES
             : reading->dump->line_shift(reading->function);
}

// Each entry says from which address on a line holds.
static void visit_lines(const struct reading *reading, struct jit_event code, struct cursor lines) {
  uint64_t count = cursor_u64(&lines) == code.start ? cursor_u64(&lines) : 0;
  uint64_t end = code.start + code.size, shift = find_shift(reading, code.start, lines);
  const char *file = "";
  uint32_t line = 0;
  for (; count; count--) {
    uint64_t address = cursor_u64(&lines) - shift;
    uint32_t next_line = cursor_u32(&lines);
    cursor_u32(&lines);
    const char *next_file = cursor_string(&lines);
    if (lines.failed || address < code.start || address >= end) break;
    if (!strcmp(next_file, "\xff")) next_file = file;
    if (next_line == line && !strcmp(next_file, file)) continue;
    code.size = address - code.start;
    visit_part(reading, code, file, line);
    code.start = address;
    file = next_file;
    line = next_line;
  }
  code.size = end - code.start;
  visit_part(reading, code, file, line);
}

static void visit_code(struct reading reading, uint32_t kind, struct jit_event event,
                       struct cursor body, struct cursor lines) {
  cursor_take(&body, 16);  // The ids of the task, and an address that is given again.
  event.moved_from = kind == CODE_MOVE ? cursor_u64(&body) : 0;
  event.start = cursor_u64(&body);
  event.size = cursor_u64(&body);
  cursor_u64(&body);
  reading.function = kind == CODE_LOAD ? cursor_string(&body) : "";
  if (body.failed || event.size > MAX_FUNCTION_BYTES || event.start + event.size < event.start)
    return;
  bool has_code = kind == CODE_LOAD && body.left >= event.size;
  event.whole = (struct function_extent){event.start, event.size,
                                         has_code ? reading.record_end - body.left : 0};
  if (kind == CODE_LOAD) visit_lines(&reading, event, lines);
  if (event.moved_from) visit_part(&reading, event, "", 0);
}

// Lines come before their code, so they are not used up until that has come too.
bool jit_dump_read(const struct jit_dump *dump, struct cursor *records, uint64_t offset,
                   jit_event_visitor *visit, void *context) {
  struct cursor rest = *records, lines = {0};
  uint64_t end = offset + rest.left;
  while (rest.left >= RECORD_HEAD_BYTES) {
    uint32_t kind = cursor_u32(&rest), bytes = cursor_u32(&rest);
    uint64_t time_ns = cursor_u64(&rest);
    if (bytes < RECORD_HEAD_BYTES) return false;
    const void *start = cursor_take(&rest, bytes - RECORD_HEAD_BYTES);
    if (!start) break;
    struct cursor body = cursor_over(start, bytes - RECORD_HEAD_BYTES);
    if (kind == DEBUG_INFO) lines = body;
    if (kind == CODE_LOAD || kind == CODE_MOVE) {
      visit_code((struct reading){dump, visit, context, .record_end = end - rest.left}, kind,
                 (struct jit_event){.time_ns = dump->has_times ? time_ns : 0}, body, lines);
      lines = (struct cursor){0};
    }
    if (!lines.left) *records = rest;
  }
  return true;
}
