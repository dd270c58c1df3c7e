// The function table that Go 1.18 and later puts in every binary, stripped or not. It gives
// names, and the size of each frame. For the helper process.
#pragma once

#include "src/profiling/common/symbols/elf_file.h"
#include "src/profiling/common/symbols/symbol_table.h"

// In place of a frame's size: the function starts a stack or switches to another.
#define GO_STACK_ROOT UINT32_MAX

// Ranges of code, in the form of symbols, whose `name` is the bytes pushed since the call.
typedef VECTOR(struct symbol) go_rows;

void go_table_collect(const struct elf_file *file, struct symbol_collector *collector,
                      go_rows *rows);
