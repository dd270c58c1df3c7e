// Inlined functions, files and lines, from DWARF. libdw opens .dwo files by itself, so this runs
// only in a helper process whose opens are checked.
#pragma once

#include <elfutils/libdw.h>

#include "src/profiling/cache/cache_entry.h"
#include "src/profiling/dwarf/function_names.h"
#include "src/profiling/dwarf/unit_table.h"
#include "src/profiling/symbols/symbol_table.h"

struct line_reader {
  // The caller sets these, and zeroes the rest:
  const struct elf_file *file;  // It must stay open.
  Dwarf *dwarf;                 // Of that file.
  Dwarf *shared;                // From dwz, or null.
  struct cache_entry *cache;    // For the list of units and their tables. It may be closed.

  // libdw finds units by address only through .debug_aranges, which clang omits.
  struct buffer units;  // Of struct entry_range, with the offsets of their headers.
  Dwarf_Die unit;       // The last one asked about. The next two fields describe it.
  Dwarf_Die full_unit;  // The same, or its part in a .dwo file.
  struct unit_table table;
  // libdw frees no unit's lines. So after the first ones they come from this second reader of the
  // same DWARF, which is replaced when it has grown.
  Dwarf *spare;
  size_t kept_rows;
  struct function_names names;
  bool has_unit;          // A unit with no code counts, such as a sanitizer adds.
  bool lacks_split_unit;  // Whether a .dwo file was not found.
};

// Only these addresses may be asked about.
void line_reader_start(struct line_reader *reader, const uint64_t *addresses, size_t count);
void line_reader_deinit(struct line_reader *reader);

// Lists the functions at an address, the innermost first, and returns their number. The files'
// names last until the next call. Ascending addresses are fastest.
size_t line_reader_find(struct line_reader *reader, uint64_t address,
                        struct source_line lines[MAX_INLINE_DEPTH]);
