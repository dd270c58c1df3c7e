// What the unwinder has found of languages' runtimes, for the loop thread.
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "src/base/buffer.h"
#include "src/base/vector.h"
#include "src/profiling/unwind/runtime_data.h"

// A source of samples needs this to copy a process's frames.
struct found_runtime {
  pid_t pid;
  uint64_t vdso;  // An address that all forks of the process share, and that an exec changes.
  uint64_t file;  // The hash of the identity of the runtime's file.
  struct runtime_layout layout;  // With the process's addresses.
  bool was_sampled;              // Whether a sample has come without its frames.
};

// A process in which a stack has led through a runtime's file, or that has just mapped one.
struct runtime_user {
  pid_t pid;
  uint32_t runtime;
  uint64_t serial;   // Of its space's owner.
  uint64_t address;  // In that file's code.
};

// Findings come back with a batch.
struct runtime_findings {
  VECTOR(struct found_runtime) found;
  VECTOR(struct runtime_user) users;
  struct buffer notes;  // Terminated strings. A later batch may repeat one.
  // Whether samples should be read soon, while the code that they refer to is still there.
  bool needs_prompt_read;
  bool was_read_too_late;  // Whether some code was gone even so.
};

static inline void runtime_findings_add(struct runtime_findings *findings,
                                        struct found_runtime found) {
  VECTOR_EACH (known, &findings->found) {
    if (known->pid != found.pid || memcmp(&known->layout, &found.layout, sizeof found.layout) != 0)
      continue;
    known->was_sampled |= found.was_sampled;
    return;
  }
  (void)VECTOR_PUSH(&findings->found, found);
}

// A later batch may repeat one, and so may this if they are many.
static inline void runtime_findings_add_user(struct runtime_findings *findings,
                                             struct runtime_user user) {
  enum { SEARCHED = 8 };
  for (size_t i = findings->users.count, left = SEARCHED; i-- && left--;)
    if (findings->users.items[i].serial == user.serial) return;
  (void)VECTOR_PUSH(&findings->users, user);
}

PRINTF_LIKE(2)
static inline void runtime_findings_add_note(struct runtime_findings *findings, const char *format,
                                             ...) {
  char note[512];
  CALL_WITH_FORMAT(vsnprintf, note, sizeof note);
  const struct buffer *notes = &findings->notes;
  if (!notes->size || !memmem(notes->data, notes->size, note, strlen(note) + 1))
    buffer_append_string(&findings->notes, note);
}
