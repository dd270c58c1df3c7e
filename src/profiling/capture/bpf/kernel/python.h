// Adds a Python thread's chain of frames to a receipt.
#pragma once

#include "src/profiling/capture/bpf/kernel/copy.h"
#include "src/profiling/capture/bpf/kernel/stack_end.h"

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

static long take_python_step(__u32 step, const struct run *run) {
  (void)step;
  return python_walk_step(&run->cpu->python) != 0;
}

// Returns whether the thread has frames.
VERIFIED_ONCE long walk_python(struct cpu_state *cpu, const struct python_slot *slot) {
  struct task_struct *task = bpf_get_current_task_btf();
  const struct pt_regs *registers = (const struct pt_regs *)bpf_task_pt_regs(task);
  if (!cpu || !slot) return false;
  struct python_walk *walk = &cpu->python;
  bpf_probe_read_kernel(&walk->build, sizeof walk->build, &slot->build);
  walk->thread_pointer = thread_pointer(task);
#ifdef FOR_X86_64
  walk->pc = registers->ip;
#else
  walk->pc = registers->pc;
#endif
  walk->sp = registers->sp;
  walk->seed = cpu->receipt.identity;
  walk->epoch = (bpf_ktime_get_ns() >> PYTHON_EPOCH_SHIFT) + cpu->undone_copies;
  python_walk_begin(walk);
  bpf_loop(PYTHON_MAX_STEPS, take_python_step, &(struct run){.cpu = cpu}, 0);
  return walk->chain_bytes > sizeof(struct python_record);
}

static __always_inline bool try_slot(struct cpu_state *cpu, const struct python_slot *slot,
                                     __u64 vdso) {
  return slot->vdso_plus_one == vdso + 1 && walk_python(cpu, slot);
}

VERIFIED_ONCE long copy_python_chain(struct shared_state *shared, struct cpu_state *cpu) {
  if (!shared || !cpu) return 0;
  struct run run = {shared, cpu};
  cpu->python.chain_bytes = 0;
  __u64 vdso;
  bpf_probe_read_kernel(&vdso, sizeof vdso, &bpf_get_current_task_btf()->mm->context.vdso);
  const struct python_slot *set = shared->pythons[AT_MOST(python_set_of(vdso), PYTHON_SETS - 1)];
  // The verifier of Linux 6.1 refuses this as a loop.
  _Static_assert(PYTHON_WAYS == 4, "each is tried here");
  if (!try_slot(cpu, set, vdso) && !try_slot(cpu, set + 1, vdso) && !try_slot(cpu, set + 2, vdso))
    try_slot(cpu, set + 3, vdso);
  if (!cpu->python.chain_bytes) return 0;
  cpu->step_bytes = LONG_STEP_BYTES;
  cpu->next_address = 0;
  cpu->end_address = cpu->python.chain_bytes;
  cpu->is_copying_chain = true;
  bpf_loop(PYTHON_CHAIN_BYTES / LONG_STEP_BYTES, copy_next_step, &run, 0);
  return cpu->is_copying_chain = false;
}
