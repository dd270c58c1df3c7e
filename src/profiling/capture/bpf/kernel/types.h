// The current task as the kernel has it, and what the sampler's steps share.
#pragma once

#include "src/profiling/capture/bpf/shared.h"
#include "src/profiling/runtimes/bpf_copier.h"

// The loader sets these, and the verifier takes them as constants.
const volatile __u32 task_offsets[TASK_FIELD_COUNT];

#define FIELD(type, object, field) (*(type const *)((const char *)(object) + task_offsets[field]))

static __always_inline const void *memory_of(const void *task) {
  return FIELD(void *, task, TASK_MM);
}

static __always_inline const struct user_registers *registers_of(const void *task) {
  return (const struct user_registers *)bpf_task_pt_regs((struct task_struct *)task);
}

// A kernel thread, or one that io_uring or vhost runs inside a process.
enum { TASK_HAS_NO_USER_SIDE = 0x00200000 | 0x00000010 };

// What a perf event gives its program, as `struct bpf_perf_event_data`.
struct overflow {
  struct user_registers registers;
  __u64 period;
};

// What the steps of one run share. Whatever they change is in the maps, since the verifier would
// otherwise follow each of its values.
struct run {
  struct shared_state *shared;
  struct cpu_state *cpu;
};
