// A runtime's walk over another process's memory. Include the runtime's walk.h after this, and then
// use the macro, which defines `copy_chain` for the `copy` of runtime.h.
#pragma once

#include "src/profiling/runtimes/runtime.h"

#define WALK_STEP static UNUSED
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/script/walk.h"

WALK_INLINE bool script_read(struct script_walk *walk, void *out, __u32 bytes, __u64 address) {
  void *memory = (void *)walk->source;  // NOLINT(performance-no-int-to-ptr)
  return remote_memory_read(memory, address, out, bytes);
}

WALK_INLINE bool script_read_shared(struct script_walk *walk, void *out, __u32 bytes,
                                    __u64 address) {
  return script_read(walk, out, bytes, address);
}

WALK_INLINE void script_take_sample(struct script_walk *walk, struct still_thread *thread) {
  walk->source = (uintptr_t)&thread->memory;
  walk->sp = thread->sp;
  walk->thread_pointer = thread->thread_pointer ?: (uint64_t)thread->inner_tid;
  walk->bytecode_register = thread->bytecode_register;
  walk->seed = thread->process_serial;
  walk->epoch = (thread->time_ns >> SCRIPT_EPOCH_SHIFT) + thread->lost_copies;
  walk->chain_bytes = walk->stack_end = 0;
}

#define SCRIPT_REMOTE_COPIER(name)                                                  \
  static bool copy_chain(void *state, const struct runtime_layout *layout,          \
                         struct still_thread *thread, struct runtime_copy *copy) {  \
    struct name##_walk *walk = state;                                               \
    memcpy(&walk->build, layout->words, sizeof walk->build);                        \
    script_take_sample(&walk->script, thread);                                      \
    name##_walk_begin(walk);                                                        \
    for (int i = 0; i < SCRIPT_MAX_STEPS && !name##_walk_step(walk); i++) continue; \
    copy->bytes = walk->script.chain;                                               \
    copy->size = walk->script.chain_bytes;                                          \
    copy->stack_end = walk->script.stack_end;                                       \
    return copy->size;                                                              \
  }
