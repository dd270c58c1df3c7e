// The operations of unwind/runtime_reader.h that such runtimes have in common.
#pragma once

#include "src/profiling/runtimes/script/build.h"
#include "src/profiling/runtimes/script/weave.h"
#include "src/profiling/unwind/batch.h"
#include "src/profiling/unwind/walk.h"

struct script_language {
  const char *unread_name;
  const char *native_file;
  const char *jit_name;
  enum frame_role jit_role;
  script_namer *make_name;
  // For a build that is not known: says so, and which are.
  void (*note_unknown)(struct runtime_findings *findings, const struct runtime_layout *layout);
  // May be null. Gives the rule of the frame in which the JIT's code runs.
  struct rule (*find_jit_rule)(const struct module_view *view);
};

// What a process's JIT needs of its runtime.
struct script_process {
  uint64_t file;  // The hash of that file's identity.
  struct rule jit_rule;
};

struct script_reader {
  struct runtime_reader base;
  struct script_functions functions;
  struct script_weaver weaver;
  struct hash_map processes;  // By the address of the vDSO, which forks share.
};

void script_reader_attach(const struct script_language *language, struct runtime_reader *reader,
                          const struct module_view *view, bool was_sampled);
void script_reader_weave(const struct script_language *language, struct runtime_reader *reader,
                         const struct unwind_job *job, struct unwound *result);
void script_reader_begin_batch(struct runtime_reader *reader);
void script_reader_clear(struct runtime_reader *reader, bool is_all);

// For a step through generated code. Null unless the walk is of a process with this runtime.
const struct script_process *script_reader_find_jit(struct runtime_reader *reader,
                                                    const struct walk *walk);
// Whether the address follows a call in the runtime's file.
bool script_reader_is_return(const struct runtime_reader *reader, struct walk *walk,
                             uint64_t address);
// Adds the frame of that code, and steps by the rule.
enum runtime_step script_reader_step(const struct script_language *language,
                                     struct runtime_reader *reader, struct walk *walk,
                                     struct rule rule);

// Whether a file that has the runtime is all its own, as its name shows. Any other is a program
// that has it linked in.
bool script_reader_is_own_file(const struct code_site *site, const char *glob);

// Defines NAME_reader, given `language` and the functions `find_role` and `step`.
#define SCRIPT_READER(name)                                                                   \
  static void attach(struct runtime_reader *reader, const struct module_view *view) {         \
    script_reader_attach(&language, reader, view, false);                                     \
  }                                                                                           \
  /* A sample with no chain may be from a copier that has lost the process's layout. */       \
  static void note_sample(struct runtime_reader *reader, const struct module_view *view,      \
                          const struct unwind_job *job, const struct unwound *stack UNUSED) { \
    if (!job->runtime_copy.size) script_reader_attach(&language, reader, view, true);         \
  }                                                                                           \
  static void weave(struct runtime_reader *reader, const struct unwind_job *job,              \
                    struct unwound *result) {                                                 \
    script_reader_weave(&language, reader, job, result);                                      \
  }                                                                                           \
  const struct reader_operations name##_reader = {                                            \
      sizeof(struct script_reader), find_role, .attach = attach,                              \
      script_reader_begin_batch,    step,      .step_unmapped = step,                         \
      .note_sample = note_sample,   weave,     .clear = script_reader_clear};
