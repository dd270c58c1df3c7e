// Reads the function symbols of an ELF file, and names its PLT stubs.
#pragma once

#include "src/profiling/elf/elf_file.h"
#include "src/profiling/elf/symbol_collector.h"

// A file that is not open adds nothing. Any other must stay open until the collector is finished.
void elf_symbols_collect(const struct elf_file *file, struct symbol_collector *collector);

// The address of a function or a variable that the file defines, or zero. The search is linear.
uint64_t elf_symbols_find(const struct elf_file *file, const char *name);
