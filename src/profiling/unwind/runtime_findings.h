// What the unwinder has found of languages' runtimes, for the loop thread.
#pragma once

#include <sys/types.h>

#include "src/base/buffer.h"
#include "src/base/vector.h"
#include "src/profiling/runtimes/python/layout.h"

// A source of samples needs this to copy a process's Python frames.
struct found_python {
  pid_t pid;
  uint64_t vdso;  // Its address is the same in all forks of the process, and changes at an exec.
  uint64_t file;  // The hash of the interpreter's identity.
  struct python_build build;  // Placed.
  bool was_sampled;           // Whether a sample has come without its frames.
};

// They come back with a batch.
struct runtime_findings {
  VECTOR(struct found_python) pythons;
  struct buffer notes;  // Terminated strings. A later batch may repeat one.
  bool wants_haste;  // Whether samples should come soon, while what they refer to is still there.
};

static inline void runtime_findings_add_note(struct runtime_findings *findings, const char *note) {
  const struct buffer *notes = &findings->notes;
  if (!notes->size || !memmem(notes->data, notes->size, note, strlen(note) + 1))
    buffer_append_string(&findings->notes, note);
}
