// Lists the functions that a CFI section describes. Linkers write such a list for .eh_frame only,
// and not always.
#pragma once

#include "src/profiling/elf/elf_file.h"
#include "src/profiling/symbols/symbol_table.h"

typedef VECTOR(struct fde_range) fde_list;  // Sorted.

// Whether the file has 32-bit code that we can unwind. Other 32-bit files have an empty list.
bool fde_list_is_32_bit(const struct elf_file *file);

// Finds .eh_frame, also in a file that has only program headers.
struct elf_bytes fde_list_find_eh_frame(const struct elf_file *file);

// Returns how many bytes at the start of the section libdw may be given. Entries past our limits
// are left out, and `expression_bytes` grows as in cfi_check. If that pointer is null, nothing is
// checked, and libdw must not get the entries.
uint64_t fde_list_collect(const struct elf_file *file, struct elf_bytes section, bool is_eh_frame,
                          fde_list *list, uint64_t *expression_bytes);
