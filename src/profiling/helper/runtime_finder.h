// Recognizes a language's runtime in an ELF file.
#pragma once

#include "src/profiling/elf/elf_file.h"
#include "src/profiling/elf/symbol_collector.h"

// The collector is finished, and has the file's functions.
struct image_runtime runtime_finder_run(const struct elf_file *binary, const struct elf_file *debug,
                                        const struct symbol_collector *collector);
