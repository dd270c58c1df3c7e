// Speeds up the search of a large table of sorted ranges, of which a binary search would fetch a
// dozen parts from memory. The index has the first range of each stretch of addresses.
#pragma once

#include "src/profiling/symbols/symbol_table.h"

// All zeros is an index that has not been made, with which the whole table is searched.
struct range_index {
  uint32_t *counts;  // For each stretch and one more: how many ranges start before it.
  uint32_t stretch_count;
  int stretch_bits;
};

// Does nothing for a small table, or when out of memory.
void range_index_init(struct range_index *index, const void *ranges, size_t count);

// As ranges_count_up_to, for the table of which the index was made.
size_t range_index_count_up_to(const struct range_index *index, const void *ranges, size_t count,
                               uint64_t address);
