// What a helper answers when it has derived unwind rules from instructions: an array of these rows.
#pragma once

#include "src/base/macros.h"
#include "src/profiling/arch/rule.h"

// A row holds from its start up to the next row's. Where no rule could be derived, its kind is
// RULE_FRAME_POINTER if the code nearby keeps one, and otherwise RULE_NO_DATA.
struct derived_row {
  uint64_t start;
  uint64_t function_start;  // Zero if unknown.
  struct rule rule;
};

// The row that holds at an address, or null. The rows are sorted.
static inline const struct derived_row *derived_rows_find(const struct derived_row *rows,
                                                          size_t count, uint64_t address) {
  size_t after = FIRST_INDEX_WHERE(i, count, rows[i].start > address);
  return after ? &rows[after - 1] : NULL;
}
