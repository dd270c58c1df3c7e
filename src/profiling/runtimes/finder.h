// Shows ELF files to the runtimes. A read of a file can hang, so a daemon leaves this to a helper.
#pragma once

#include "src/profiling/elf/elf_file.h"
#include "src/profiling/elf/symbol_collector.h"
#include "src/profiling/runtimes/runtimes.h"

typedef VECTOR(struct frame_size) frame_size_list;

// Adds what a runtime's own table says of the file's functions.
void runtime_finder_read_functions(const struct elf_file *binary,
                                   struct symbol_collector *collector, frame_size_list *sizes);
void runtime_finder_read_lines(const struct elf_file *binary, struct line_sink *sink);

// Which runtime a 64-bit file holds, if any, and its layout. The collector is finished, and has the
// functions of both files. Without one, the search is slower.
struct runtime_layout runtime_finder_recognize(const struct elf_file *binary,
                                               const struct elf_file *debug,
                                               const struct symbol_collector *collector);
