// The kernel's function names, with those of its modules and BPF programs.
#pragma once

#include <stdio.h>

#include "src/profiling/symbols/symbol_table.h"

struct kallsyms {
  VECTOR(struct symbol) symbols;  // Sorted. Empty if the kernel hides its addresses.
  struct buffer names;
};

// Reads text in the form of /proc/kallsyms into a table that is all zeros.
void kallsyms_read(struct kallsyms *table, FILE *text);
void kallsyms_deinit(struct kallsyms *table);

// Whether /proc/kallsyms shows us addresses. It reads only the first lines.
bool kallsyms_is_readable(void);
