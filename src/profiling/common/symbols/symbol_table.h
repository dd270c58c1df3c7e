// Function names by address, in a form that can be copied between processes.
#pragma once

#include <stdint.h>

#include "src/base/buffer.h"
#include "src/base/vector.h"

struct symbol {
  uint64_t start;
  uint32_t size;
  uint32_t name;  // An offset among the names.
};

// The innermost symbol whose own range holds the address, or null. The symbols are sorted.
const struct symbol *symbol_table_find(const struct symbol *symbols, size_t count,
                                       uint64_t address);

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

// Collects symbols from several sources. All zeros is an empty one.
struct symbol_collector {
  VECTOR(struct symbol_candidate) candidates;
  VECTOR(struct symbol) symbols;
  struct buffer names;
};

// The name must last until the collector is finished.
void symbol_collector_add(struct symbol_collector *collector, struct symbol_candidate candidate);

// Sorts the candidates, and keeps of each set of aliases the name that a programmer would know.
// `sized` are the functions that the unwind tables describe, sorted: they give a size to symbols
// that have none.
void symbol_collector_finish(struct symbol_collector *collector, const struct symbol *sized,
                             size_t sized_count);
void symbol_collector_deinit(struct symbol_collector *collector);
