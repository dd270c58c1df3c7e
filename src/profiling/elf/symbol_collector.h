// Builds one sorted table of symbols from several sources.
#pragma once

#include "src/profiling/elf/elf_types.h"
#include "src/profiling/symbols/symbol_table.h"

// How widely a name is known, best first.
enum symbol_reach { SYMBOL_GLOBAL, SYMBOL_WEAK, SYMBOL_LOCAL, SYMBOL_OBSOLETE };

struct symbol_candidate {
  uint64_t start;
  uint64_t size;
  uint64_t limit;  // Where one without a size ends at the latest, or zero if that is unknown.
  const char *name;
  uint32_t length;
  enum symbol_reach reach;
};

struct stub_candidate {
  uint64_t start;
  uint32_t size;
  const char *function;  // The one that it calls. Null for an IFUNC of the same file,
  uint64_t resolver;     // which has the name of the symbol at this address.
};

// All zeros is an empty one.
struct symbol_collector {
  VECTOR(struct symbol_candidate) candidates;
  VECTOR(struct stub_candidate) stub_candidates;
  VECTOR(struct symbol) symbols;
  VECTOR(struct symbol) stubs;  // As in IMAGE_STUBS.
  struct buffer names;
  struct buffer data_symbols;  // As in IMAGE_DATA_SYMBOLS.
};

// Names must last until the collector is finished.
void symbol_collector_add(struct symbol_collector *collector, struct symbol_candidate candidate);
void symbol_collector_add_stub(struct symbol_collector *collector, struct stub_candidate stub);

void symbol_collector_add_data(struct symbol_collector *collector, uint64_t address,
                               const char *name);

// Sorts the candidates, and keeps of each set of aliases the name that a programmer would know.
// `sized` are the functions that the unwind tables describe, sorted: they give a size to symbols
// that have none.
void symbol_collector_finish(struct symbol_collector *collector, const struct fde_range *sized,
                             size_t sized_count);
void symbol_collector_deinit(struct symbol_collector *collector);
