// The table of functions that every Go binary holds, stripped or not, from Go 1.18 on:
//
//   header (pcHeader)     A magic number, and where the next five are.
//   index (functab)       For each function, where its code and its record start.
//   record (_func)        A function's name, first line, flags, value tables and inlined calls.
//   value table           For each range of a function's code: the bytes that it has pushed (pcsp),
//                         its file, its line, or the innermost call that is inlined there.
//   names                 Of functions, and apart from those of files.
//   units (cutab)         Turns a unit's own number for a file into the place of its name.
//   module (moduledata)   Lies among the variables, and starts with the header's address. It gives
//                         the start of the code, and of the lists of inlined calls.
//
// Go 1.20 has another magic number, first lines, and shorter entries for inlined calls.
#pragma once

#include "src/profiling/runtimes/runtime.h"

struct go_table {
  const struct runtime_file *file;
  struct cursor bytes;
  bool has_start_lines;
  uint8_t instruction_bytes;
  uint64_t function_count;
  uint64_t text_start;
  uint64_t function_data;  // The address from which lists of inlined calls count. Zero if unknown.
  uint64_t names, units, files, value_tables, functions;  // Offsets of its parts.
};

struct go_function {
  uint64_t start;
  uint32_t size;
  const char *name;
  bool is_top;     // Whether it starts a stack.
  bool writes_sp;  // Whether it moves the stack pointer by more than its table says.
  // Offsets of value tables, or zero. C code that Go's linker has placed has none.
  uint32_t frame_sizes, files, lines, inlined_calls;
  uint32_t unit;
  uint32_t start_line;
  uint32_t inlined_list;  // An offset from `function_data`.
};

// A place in a value table. The value holds for `size` bytes from `offset` in the function.
struct go_values {
  struct cursor rest;
  uint8_t instruction_bytes;
  int32_t value;
  uint64_t offset, size;
};

// False if the file has no table that we can read.
bool go_table_open(struct go_table *table, const struct runtime_file *file);

// Functions are numbered in the order of their addresses. False if the record is damaged.
bool go_table_function(const struct go_table *table, uint64_t number, struct go_function *function);

// The values start before their first range. False after the last.
struct go_values go_table_values(const struct go_table *table, uint32_t offset);
bool go_values_next(struct go_values *values);

// Lists the functions at an address, the innermost inlined one first, and returns their number.
size_t go_table_find_lines(const struct go_table *table, uint64_t address,
                           struct source_line lines[MAX_INLINE_DEPTH]);
