// What finding addresses in one unit of DWARF takes longest to work out: where its functions are,
// and its lines. A table is one run of bytes with no pointers, so the cache can keep it.
#pragma once

#include <elfutils/libdw.h>

#include "src/base/buffer.h"
#include "src/base/vector.h"

// A stretch of the code of a unit or a function.
struct entry_range {
  uint64_t start;
  uint64_t end;
  uint64_t offset : 63;           // Of the entry, in its DWARF.
  uint64_t lacks_own_symbol : 1;  // For a function, whether its declaration has no linkage name.
};

typedef VECTOR(struct entry_range) entry_ranges;

void entry_ranges_add(entry_ranges *ranges, Dwarf_Die entry);
// The ranges are sorted. Null if none holds the address.
const struct entry_range *entry_ranges_find(const struct entry_range *ranges, size_t count,
                                            uint64_t address);

// A row holds from its start up to the next row's.
struct line_row {
  uint64_t start;
  uint32_t line;
  uint32_t file;
};

// All zeros is an empty table.
struct unit_table {
  struct buffer bytes;
  // These point into the bytes:
  const struct entry_range *functions;
  size_t function_count;
  const struct line_row *rows;
  size_t row_count;
  const uint32_t *files;  // Offsets among the names.
  size_t file_count;
  const char *names;
  size_t names_bytes;
};

// Writes the bytes. The two entries are the same unit's, which a .dwo file may hold in part.
// Returns the number of rows that libdw now keeps in memory for `unit_with_lines`.
size_t unit_table_write(struct buffer *bytes, Dwarf_Die *unit_with_functions,
                        Dwarf_Die *unit_with_lines);

// Sets the other fields from the bytes, which may be any. If they are no table, it is empty.
bool unit_table_parse(struct unit_table *table);

// Null if no row holds at the address.
const struct line_row *unit_table_find_row(const struct unit_table *table, uint64_t address);
// Empty if there is no file with that number.
const char *unit_table_file(const struct unit_table *table, uint64_t number);
