// Builds one sorted table of symbols from several sources.
#pragma once

#include "src/base/arena.h"
#include "src/profiling/elf/elf_types.h"
#include "src/profiling/symbols/symbol_table.h"

// How widely a name is known, best first.
enum symbol_binding { SYMBOL_GLOBAL, SYMBOL_WEAK, SYMBOL_LOCAL, SYMBOL_OBSOLETE };

struct symbol_candidate {
  uint64_t start;
  uint64_t size;
  uint64_t limit;  // The latest end of a symbol with no size, or zero if unknown.
  const char *name;
  uint32_t length;
  enum symbol_binding binding;
};

struct stub_candidate {
  uint64_t start;
  uint32_t size;
  const char *function;  // What the stub calls. Null for an IFUNC of the same file,
  uint64_t resolver;     // which has the name of the symbol at this address.
};

// All zeros is an empty collector.
struct symbol_collector {
  VECTOR(struct symbol_candidate) candidates;
  VECTOR(struct stub_candidate) stub_candidates;
  struct arena made_names;  // Room for the names of candidates that would not last.
  VECTOR(struct symbol) symbols;
  VECTOR(struct symbol) stubs;  // PLT stubs, which only give names.
  struct buffer names;
  struct buffer data_symbols;  // Exported variables: each a 64-bit address, then a string.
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
