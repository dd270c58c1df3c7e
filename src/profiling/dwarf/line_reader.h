// Inlined functions, files and lines, from DWARF. libdw inflates whole sections and opens .dwo
// files by itself, so this runs only in a helper process whose opens are checked.
#pragma once

#include <elfutils/libdw.h>

#include "src/profiling/dwarf/function_names.h"
#include "src/profiling/symbols/symbol_table.h"

// A stretch of the code of a unit or a function.
struct entry_range {
  uint64_t start;
  uint64_t end;
  Dwarf_Die entry;
};

typedef VECTOR(struct entry_range) entry_ranges;

struct line_reader {
  // libdw finds units by address only through .debug_aranges, which clang omits.
  entry_ranges units;
  const void *indexed_unit;  // The last unit asked about. The next two fields describe it.
  Dwarf_Die full_unit;       // The same, or its part in a .dwo file.
  entry_ranges functions;
  struct function_names names;
  bool has_unit;          // A unit with no code counts, such as a sanitizer adds.
  bool lacks_split_unit;  // Whether a .dwo file was not found.
};

// The DWARF is that of the file, which must stay open.
void line_reader_init(struct line_reader *reader, const struct elf_file *file, Dwarf *dwarf);
void line_reader_deinit(struct line_reader *reader);

// Lists the functions at an address, the innermost first, and returns their number. Ascending
// addresses are fastest.
size_t line_reader_find(struct line_reader *reader, uint64_t address,
                        struct source_line lines[MAX_INLINE_DEPTH]);
