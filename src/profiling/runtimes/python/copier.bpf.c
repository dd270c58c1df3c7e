// The BPF program that copies a Python thread's frames into a chain.
#include "src/profiling/runtimes/bpf_copier.h"

#define WALK_STEP VERIFIED_ONCE
#define WALK_AT_MOST AT_MOST
#include "src/profiling/runtimes/python/walk.h"

WALK_INLINE bool python_read(struct python_walk *walk, void *out, __u32 bytes, __u64 address) {
  (void)walk;
  return !bpf_probe_read_user(out, bytes, (const void *)address);
}

WALK_INLINE bool python_read_shared(struct python_walk *walk, void *out, __u32 bytes,
                                    __u64 address) {
  return python_read(walk, out, bytes, address);
}

static long take_step(__u32 step, struct python_walk **walk) {
  (void)step;
  return python_walk_step(*walk) != 0;
}

static __always_inline bool copy_chain(struct copier_scratch *scratch) {
  struct python_walk *walk = (struct python_walk *)scratch->memory;
  _Static_assert(sizeof *walk <= sizeof scratch->memory, "the scratch must hold a walk");
  bpf_probe_read_kernel(&walk->build, sizeof walk->build, scratch->layout.words);
  walk->thread_pointer = scratch->thread_pointer;
  walk->pc = scratch->pc;
  walk->seed = scratch->process_serial;
  walk->epoch = (bpf_ktime_get_ns() >> PYTHON_EPOCH_SHIFT) + scratch->lost_copies;
  python_walk_begin(walk);
  bpf_loop(PYTHON_MAX_STEPS, take_step, &(struct python_walk *){walk}, 0);
  scratch->copy =
      (struct runtime_copy){RUNTIME_ID(python), walk->chain_bytes, .bytes = walk->chain};
  return walk->chain_bytes > sizeof(struct python_record);
}

SEC("perf_event") int copy_python(void *context) { return run_copier(context, copy_chain); }
