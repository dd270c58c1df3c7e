// Names the stubs through which a file calls functions that are bound when it is loaded, such as
// `strlen@plt`. Linkers give them no symbols. Each stub jumps through a slot of the global offset
// table, and the relocation of that slot says which function it holds.
#pragma once

#include "src/profiling/elf/elf_file.h"
#include "src/profiling/elf/symbol_collector.h"

// The file must stay open until the collector is finished.
void plt_stubs_collect(const struct elf_file *file, struct symbol_collector *collector);
