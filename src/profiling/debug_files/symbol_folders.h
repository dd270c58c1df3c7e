// Finds a file by its build id in the folders that the user gave, under any name and at any depth.
// That takes a look at every file, so the search is bounded, and what it saw is kept for a while.
#pragma once

#include <stdbool.h>

#include "src/profiling/elf/elf_types.h"

struct symbol_folders_match {
  const char *path;  // Null if none was found. The text lasts until the next search.
  bool has_dwarf;    // A file with DWARF is preferred.
  bool was_cut;      // Whether the search ended at a limit.
};

// The folders are separated by colons.
struct symbol_folders_match symbol_folders_find(const char *folders, const struct build_id *id);
