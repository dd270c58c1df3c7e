#include "src/profiling/runtimes/copier.h"

#include "src/profiling/runtimes/runtimes.h"

void runtime_copier_deinit(struct runtime_copier *copier) {
  free(copier->layouts);
  for (size_t id = 0; id < RUNTIME_ID_LIMIT; id++) free(copier->states[id]);
}

void runtime_copier_add(struct runtime_copier *copier, uint64_t vdso,
                        const struct runtime_layout *layout) {
  const struct runtime *runtime = runtimes_get(layout->runtime);
  if (!runtime->copy) return;
  void **state = &copier->states[layout->runtime];
  *state = *state ?: calloc(1, runtime->copier_bytes);
  copier->layouts = copier->layouts ?: calloc(1, sizeof *copier->layouts);
  if (*state && copier->layouts) layout_table_add(copier->layouts, vdso, layout);
}

// Null unless that slot of the process's set is its own.
static const struct runtime_layout *layout_at(const struct runtime_copier *copier, uint64_t vdso,
                                              int way) {
  if (!copier->layouts) return NULL;
  const struct layout_slot *slot = &copier->layouts->sets[layout_table_set_of(vdso)][way];
  return slot->vdso_plus_one == vdso + 1 ? &slot->layout : NULL;
}

bool runtime_copier_knows(const struct runtime_copier *copier, uint64_t vdso) {
  for (int way = 0; way < LAYOUT_WAYS; way++)
    if (layout_at(copier, vdso, way)) return true;
  return false;
}

struct runtime_copy runtime_copier_copy(struct runtime_copier *copier, uint64_t vdso,
                                        struct still_thread *thread) {
  struct runtime_copy copy = {0};
  for (int way = 0; way < LAYOUT_WAYS; way++) {
    const struct runtime_layout *layout = layout_at(copier, vdso, way);
    if (!layout) continue;
    copy.runtime = layout->runtime;
    if (runtimes[copy.runtime]->copy(copier->states[copy.runtime], layout, thread, &copy)) break;
  }
  remote_memory_forget(&thread->memory);
  return copy;
}
