// The maps that the sampler shares with the hooks for waits, the current task's identity, and the
// sending of a receipt.
#pragma once

#include "src/profiling/capture/bpf/kernel/types.h"

ARRAY_MAP(shared, sizeof(struct shared_state), BPF_F_MMAPABLE);
ARRAY_MAP(cpus, sizeof(struct cpu_state), BPF_F_MMAPABLE);

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

static __always_inline __u64 mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

VERIFIED_ONCE __u64 current_identity(bool hashes_cgroups) {
  const void *task = bpf_get_current_task_btf(), *leader = FIELD(void *, task, TASK_LEADER);
  const __u64 *name = &FIELD(__u64, leader, TASK_NAME);
  __u64 hash = mix(FIELD(__u32, task, TASK_PID), FIELD(__u64, leader, TASK_START_TIME)), cgroups;
  hash = mix(mix(mix(hash, FIELD(__u64, task, TASK_EXEC_COUNT)), name[0]), name[1]);
  if (hashes_cgroups) {
    bpf_probe_read_kernel(&cgroups, sizeof cgroups, &FIELD(__u64, task, TASK_CGROUPS));
    hash = mix(mix(hash, cgroups), bpf_get_current_cgroup_id());
  }
  return mix(hash, 0) & ~VERDICT_MASK;
}

static __always_inline void begin_receipt(struct cpu_state *cpu, __u64 identity, __u32 flags) {
  struct receipt *receipt = &cpu->receipt;
  receipt->mark = RECEIPT_MARK;
  receipt->flags = flags;
  receipt->piece_count = receipt->stack_piece_count = 0;
  receipt->identity = identity;
  receipt->dropped.age_ns = cpu->dropped_at_ns ? bpf_ktime_get_ns() - cpu->dropped_at_ns : 0;
  receipt->ranges[0] = receipt->ranges[1] = (struct receipt_range){0};
  receipt->parked_pc = receipt->runtime = 0;
}

static __always_inline bool send_receipt(void *context, struct cpu_state *cpu) {
  __u64 count = AT_MOST(cpu->receipt.piece_count, MAX_RECEIPT_PIECES);
  return !bpf_perf_event_output(
      context, &outputs, BPF_F_CURRENT_CPU, &cpu->receipt.mark,
      sizeof cpu->receipt - sizeof cpu->receipt.size + count * sizeof *cpu->pieces);
}

// As our pid namespace knows them. Inside a container, that is only for tasks of that very one.
static __always_inline bool read_ids(const struct shared_state *state, struct bpf_pidns_info *ids) {
  if (state->pid_namespace_device)
    return !bpf_get_ns_current_pid_tgid(state->pid_namespace_device, state->pid_namespace_inode,
                                        ids, sizeof *ids);
  __u64 both = bpf_get_current_pid_tgid();
  *ids = (struct bpf_pidns_info){.pid = both, .tgid = both >> 32};
  return true;
}
