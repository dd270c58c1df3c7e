// Real samples of a command's main thread, held in memory, and its mappings after the last one.
#pragma once

#include "src/profiling/capture/perf/records.h"
#include "src/profiling/unwind/unwinder.h"

struct recorded {
  pid_t pid;  // Stopped, until the deinit kills it.
  struct address_space *space;
  VECTOR(struct stack_sample) samples;
};

// A failure ends the process.
void recorded_init(struct recorded *recorded, char **command, unsigned seconds);
void recorded_deinit(struct recorded *recorded);

_Noreturn void give_up(const char *what);

static inline void require(bool condition, const char *what) {
  if (!condition) give_up(what);
}
