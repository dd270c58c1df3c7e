// The text of /tmp/perf-PID.map, in which a runtime names the code that it generates. Each line
// is a start and a size, in hexadecimal, and a name.
#pragma once

#include "src/base/cursor.h"
#include "src/base/macros.h"

// A busy server's map grows by some megabytes an hour.
#define MAX_JIT_MAP_BYTES (128 * MIB)

struct jit_line {
  bool is_bad;
  uint64_t start;
  uint64_t size;     // Zero if the line names nothing.
  const char *name;  // In the text, so it has no terminator.
  size_t name_length;
};

// Takes one line. False if no whole line is left.
bool jit_map_next_line(struct cursor *text, struct jit_line *line);

// For a map of which we cannot tell when each line was written. Sets the name of each of the sorted
// addresses, or null unless all the lines that cover it agree. The names are terminated in place.
void jit_map_find_sole_names(char *text, size_t size, const uint64_t *addresses, size_t count,
                             const char **names);
