// Copies a runtime's frames out of another process, for the tracer and for threads that are
// blocked. It belongs to one thread, and all zeros is a fresh one.
#pragma once

#include "src/profiling/runtimes/layout_table.h"
#include "src/profiling/runtimes/runtime.h"

struct runtime_copier {
  struct layout_table *layouts;  // Null until a process is added.
  void *states[RUNTIME_ID_LIMIT];
};

void runtime_copier_deinit(struct runtime_copier *copier);

void runtime_copier_add(struct runtime_copier *copier, uint64_t vdso,
                        const struct runtime_layout *layout);
bool runtime_copier_knows(const struct runtime_copier *copier, uint64_t vdso);

// The copy lasts until the next call. The thread's memory is forgotten afterwards.
struct runtime_copy runtime_copier_copy(struct runtime_copier *copier, uint64_t vdso,
                                        struct still_thread *thread);
