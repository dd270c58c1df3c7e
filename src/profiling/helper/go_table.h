// The function table that Go 1.18 and later puts in every binary, stripped or not. It gives
// names, and the size of each frame.
#pragma once

#include "src/profiling/elf/elf_file.h"
#include "src/profiling/elf/symbol_collector.h"
#include "src/profiling/helper/image.h"

typedef VECTOR(struct go_row) go_rows;

void go_table_collect(const struct elf_file *file, struct symbol_collector *collector,
                      go_rows *rows);
