// A runtime's walk as a BPF program. Include the runtime's walk.h after this, and then use the
// macro.
#pragma once

#include "src/profiling/runtimes/bpf_copier.h"

#define WALK_STEP VERIFIED_ONCE
#define WALK_AT_MOST AT_MOST
#include "src/profiling/runtimes/script/walk.h"

WALK_INLINE bool script_read(struct script_walk *walk, void *out, __u32 bytes, __u64 address) {
  (void)walk;
  return !bpf_probe_read_user(out, bytes, (const void *)address);
}

WALK_INLINE bool script_read_shared(struct script_walk *walk, void *out, __u32 bytes,
                                    __u64 address) {
  return script_read(walk, out, bytes, address);
}

WALK_INLINE void script_take_sample(struct script_walk *walk,
                                    const struct copier_scratch *scratch) {
  walk->sp = scratch->sp;
  walk->thread_pointer = scratch->thread_pointer;
  walk->bytecode_register = scratch->bytecode_register;
  walk->seed = scratch->process_serial;
  walk->epoch = (bpf_ktime_get_ns() >> SCRIPT_EPOCH_SHIFT) + scratch->lost_copies;
  walk->chain_bytes = walk->stack_end = 0;
}

#define SCRIPT_BPF_COPIER(name)                                                             \
  static long take_step(__u32 step, struct name##_walk **walk) {                            \
    (void)step;                                                                             \
    return name##_walk_step(*walk) != 0;                                                    \
  }                                                                                         \
  static __always_inline bool copy_chain(struct copier_scratch *scratch) {                  \
    struct name##_walk *walk = (struct name##_walk *)scratch->memory;                       \
    _Static_assert(sizeof *walk <= sizeof scratch->memory, "the scratch must hold a walk"); \
    bpf_probe_read_kernel(&walk->build, sizeof walk->build, scratch->layout.words);         \
    script_take_sample(&walk->script, scratch);                                             \
    name##_walk_begin(walk);                                                                \
    bpf_loop(SCRIPT_MAX_STEPS, take_step, &(struct name##_walk *){walk}, 0);                \
    scratch->copy = (struct runtime_copy){RUNTIME_ID(name), walk->script.chain_bytes,       \
                                          walk->script.chain, walk->script.stack_end};      \
    return walk->script.chain_bytes;                                                        \
  }                                                                                         \
  SEC("perf_event") int copy_##name(void *context) { return run_copier(context, copy_chain); }
