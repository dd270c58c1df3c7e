// The text of /tmp/perf-PID.map, in which a runtime names the code that it generates. Each line
// is a start and a size, in hexadecimal, and a name.
#pragma once

#include "src/base/macros.h"
#include "src/profiling/symbols/range_map.h"

// A busy server's map grows by some megabytes an hour.
#define MAX_JIT_MAP_BYTES (128 * MIB)

struct jit_map_progress {
  size_t bytes;  // Up to the end of the last whole line.
  size_t bad_lines;
};

struct jit_map_progress jit_map_parse(struct range_map *map, const char *text, size_t size);
