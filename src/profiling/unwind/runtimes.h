// What the unwinder asks of the code that knows languages' runtimes, which is in the folder
// `runtimes`. It runs on the unwinder's thread.
#pragma once

#include "src/profiling/modules/module.h"
#include "src/profiling/unwind/runtime_findings.h"

struct unwind_job;
struct unwinder;
struct unwound;
struct walk;

enum runtime_step { STEP_NOT_OURS, STEP_TAKEN, STEP_ENDS_STACK };

// An implementation's own struct starts with this one.
struct runtimes {
  const struct runtime_operations *operations;
};

struct runtime_operations {
  void (*begin_batch)(struct runtimes *runtimes, struct runtime_findings *findings);
  // Looks for a runtime in a mapping, before any sample leads there.
  void (*look)(struct runtimes *runtimes, const struct address_space *space, uint64_t address);
  // For a walk that has reached generated code: adds the frames that are there, and moves the
  // registers to their caller or sets the walk's `end`.
  enum runtime_step (*step)(struct runtimes *runtimes, struct walk *walk, struct unwound *result);
  // After a walk. False if what named its frames has changed since, and it must be made again.
  bool (*confirm)(struct runtimes *runtimes);
  // Adds the frames that are not on the machine's stack.
  void (*weave)(struct runtimes *runtimes, const struct unwind_job *job, struct unwound *result);
  // With `is_all`, it also drops what only later samples can tell it again.
  void (*clear)(struct runtimes *runtimes, bool is_all);
  void (*destroy)(struct runtimes *runtimes);
};
