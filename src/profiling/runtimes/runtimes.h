// Questions to all the runtimes of list.h at once. Any thread may ask them.
#pragma once

#include "src/profiling/runtimes/runtime.h"

// By id. That of RUNTIME_NONE has only zeros.
extern const struct runtime *const runtimes[RUNTIME_ID_LIMIT];

#define RUNTIMES_EACH(runtime)                                        \
  for (const struct runtime *const *each_ = runtimes + 1, *(runtime); \
       each_ < runtimes + RUNTIME_ID_LIMIT && ((runtime) = *each_); each_++)

// Whether the text matches one list of `struct runtime_names`, in any runtime.
#define RUNTIMES_MATCH(text, list)                                                            \
  ({                                                                                          \
    bool has_match = false;                                                                   \
    RUNTIMES_EACH (runtime) has_match = has_match || names_match(text, runtime->names->list); \
    has_match;                                                                                \
  })

// An id that is not in the list counts as RUNTIME_NONE.
static inline const struct runtime *runtimes_get(uint64_t id) {
  return runtimes[id < RUNTIME_ID_LIMIT ? id : RUNTIME_NONE];
}

// The id of the runtime whose `file_glob` matches the last part of a path, or RUNTIME_NONE.
uint32_t runtimes_guess_from_path(const char *path);

bool runtimes_is_precompiled(const char *path);

// A name from a jitdump may end in a tab, a file, a tab and a line. The result points into the
// name, which this changes.
struct jit_name runtimes_split_jit_name(char *name, struct buffer *scratch);
uint64_t runtimes_jit_line_shift(const char *name);

// Tells a user how to start each runtime so that its generated code has names.
const char *runtimes_naming_advice(struct buffer *text);
