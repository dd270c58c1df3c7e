// What the static build has and the others lack. src/cli/one_file defines it.
#pragma once

#include <stdbool.h>

struct one_file {
  const char *heap_library, *heap_library_end;
};

extern const struct one_file one_file __attribute__((weak));

static inline bool is_one_file(void) { return &one_file; }
