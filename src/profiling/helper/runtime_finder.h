// Recognizes a language's runtime in an ELF file.
#pragma once

#include "src/profiling/helper/elf_file.h"
#include "src/profiling/helper/symbol_collector.h"

// The collector is finished, and has the file's functions.
struct image_runtime runtime_finder_run(const struct elf_file *binary, const struct elf_file *debug,
                                        const struct symbol_collector *collector);
