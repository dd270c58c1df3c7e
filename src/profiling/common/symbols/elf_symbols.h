// Reads the function symbols of an ELF file. For the helper process.
#pragma once

#include "src/profiling/common/symbols/elf_file.h"
#include "src/profiling/common/symbols/symbol_table.h"

// The file may be closed already, and else must stay open until the collector is finished.
void elf_symbols_collect(const struct elf_file *file, struct symbol_collector *collector);
