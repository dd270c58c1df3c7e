// Names the stubs through which a file calls functions that are bound when it is loaded, such as
// `strlen@plt`. Linkers give them no symbols. Each stub jumps through a slot of the global offset
// table, and the relocation of that slot says which function it holds.
#pragma once

#include "src/profiling/elf/elf_file.h"
#include "src/profiling/elf/symbol_collector.h"

// The function that the loader puts into a slot of the global offset table.
struct got_slot {
  const char *name;     // Null for an IFUNC of this file,
  uint64_t resolver;    // which has the name of the function at this address.
  uint64_t definition;  // Where this file defines the function, or zero.
};

// Fills a map from addresses to slots, which it owns. Names last as long as the file is open.
void plt_stubs_read_slots(const struct elf_file *file, struct hash_map *slots);

// The file must stay open until the collector is finished.
void plt_stubs_collect(const struct elf_file *file, struct symbol_collector *collector);
