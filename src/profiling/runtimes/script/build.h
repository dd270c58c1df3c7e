// How the layout of each such runtime starts.
#pragma once

#include "src/profiling/unwind/runtime_data.h"

struct script_build {
  __u16 major, minor;
  __u32 is_known;              // Otherwise only the version is set.
  __u64 bias;                  // What a process adds to the file's addresses. Zero in an image.
  __u32 code_start, code_end;  // In the file.
};

static inline struct script_build script_build_of(const struct runtime_layout *layout) {
  struct script_build build;
  __builtin_memcpy(&build, layout->words, sizeof build);
  return build;
}

// Takes a text such as "3.1.2", and returns its third number. The heap library has no strtoul,
// whose symbol differs between versions of glibc.
static inline __u16 script_build_set_version(struct script_build *build, const char *text) {
  __u16 numbers[3] = {0};
  for (int i = 0; i < 3; i++, text += *text == '.')
    while (*text >= '0' && *text <= '9') numbers[i] = numbers[i] * 10 + (*text++ - '0');
  build->major = numbers[0];
  build->minor = numbers[1];
  return numbers[2];
}
