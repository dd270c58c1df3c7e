// How the BPF sampler calls a runtime's copier, which is the program NAME/copier.bpf.c. A copier is
// loaded when its runtime is first needed, and shares the two maps below with the sampler.
//
// The sampler fills in its CPU's scratch, and makes a tail call to the copier. The copier takes the
// frames of the current thread, and ends in a tail call to the sampler, which finishes the sample.
#pragma once

#include "src/profiling/runtimes/bpf.h"
#include "src/profiling/runtimes/list.h"

struct copier_scratch {
  // The sampler sets these, which are as in a still_thread:
  struct runtime_layout layout;
  __u64 thread_pointer, pc, sp, fp, first_argument, bytecode_register, process_serial, lost_copies;
  // Always RUNTIME_NONE. A constant would make the kernel patch running code at each load.
  __u64 sampler_index;
  // The copier sets these:
  __u64 is_returning, has_frames;
  struct runtime_copy copy;
  // All copiers use this. What one leaves here is a hint at its next sample, and may be gone.
  __u64 memory[120 * 1024 / 8];
};

ARRAY_MAP(scratches, sizeof(struct copier_scratch), 0);

// By the runtime's id, with the sampler at RUNTIME_NONE.
struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, RUNTIME_ID_LIMIT);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} programs SEC(".maps");

static __always_inline struct copier_scratch *find_scratch(void) {
  __u32 number = bpf_get_smp_processor_id();
  return bpf_map_lookup_elem(&scratches, &number);
}

// The whole of a copier's program. `copy_frames` sets the scratch's `copy`, and returns whether the
// thread has frames. The tail call fails only once the capture has closed.
static __always_inline int run_copier(void *context, bool (*copy_frames)(struct copier_scratch *)) {
  struct copier_scratch *scratch = find_scratch();
  if (!scratch) return true;
  scratch->has_frames = copy_frames(scratch);
  scratch->is_returning = true;
  bpf_tail_call(context, &programs, scratch->sampler_index);
  scratch->is_returning = false;
  return true;  // False would hide a tracepoint's hit from everybody's perf events.
}
