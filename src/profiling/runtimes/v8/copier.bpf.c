// The BPF program that copies which functions a thread's JavaScript frames run.
#include "src/profiling/runtimes/bpf_copier.h"

#define WALK_STEP VERIFIED_ONCE
#define WALK_AT_MOST AT_MOST
#include "src/profiling/runtimes/v8/walk.h"

WALK_INLINE bool v8_read(struct v8_lookup *lookup, void *out, __u32 bytes, __u64 address) {
  (void)lookup;
  return !bpf_probe_read_user(out, bytes, (const void *)address);
}

static long take_step(__u32 step, struct v8_walk **walk) {
  (void)step;
  return v8_walk_step(*walk) != 0;
}

static __always_inline bool copy_frames(struct copier_scratch *scratch) {
  struct v8_walk *walk = (struct v8_walk *)scratch->memory;
  _Static_assert(sizeof *walk <= sizeof scratch->memory, "the scratch must hold a walk");
  bpf_probe_read_kernel(&walk->lookup.layout, sizeof walk->lookup.layout, scratch->layout.words);
  walk->sp = scratch->sp;
  walk->fp = scratch->fp;
  walk->first_argument = scratch->first_argument;
  walk->thread_pointer = scratch->thread_pointer;
  walk->seed = v8_mix(scratch->process_serial, bpf_ktime_get_ns() >> V8_EPOCH_SHIFT);
  v8_walk_begin(walk);
  bpf_loop(V8_MAX_STEPS, take_step, &(struct v8_walk *){walk}, 0);
  scratch->copy.runtime = RUNTIME_ID(v8);
  v8_walk_end(walk, &scratch->copy);
  return walk->frame_count;
}

SEC("perf_event") int copy_v8(void *context) { return run_copier(context, copy_frames); }
