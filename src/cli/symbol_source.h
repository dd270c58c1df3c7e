// The names and lines of one module of a recorded trace, from files that match its build id.
#pragma once

#include "src/profiling/helper/elf_file.h"
#include "src/profiling/helper/line_reader.h"
#include "src/profiling/helper/symbol_collector.h"

struct symbol_source {
  struct elf_file binary;  // Each may be closed.
  struct elf_file debug;
  struct elf_file shared;
  struct symbol_collector symbols;
  Dwarf *dwarf;
  Dwarf *shared_dwarf;
  struct line_reader lines;
};

// Looks on this machine, and then asks the servers in DEBUGINFOD_URLS. It may find nothing.
void symbol_source_open(struct symbol_source *source, const char *path,
                        const struct build_id *build_id, const char *folders);
void symbol_source_close(struct symbol_source *source);

// Lists the functions at an address, the innermost first. `name` is the one that its frame has,
// which may be empty. Zero if there is nothing to add to that.
size_t symbol_source_find(struct symbol_source *source, uint64_t address, const char *name,
                          struct source_line lines[MAX_INLINE_DEPTH]);
