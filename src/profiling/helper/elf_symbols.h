// Reads the function symbols of an ELF file.
#pragma once

#include "src/profiling/helper/elf_file.h"
#include "src/profiling/helper/symbol_collector.h"

// The file may be closed already, and else must stay open until the collector is finished.
void elf_symbols_collect(const struct elf_file *file, struct symbol_collector *collector);
