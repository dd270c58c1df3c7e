// The BPF program. At each overflow of a perf event, or each hit of a tracepoint, it drops the
// sample if its process is known to be out of scope, and otherwise copies the live stack and any
// Python frames.
#include "src/profiling/capture/bpf/kernel/python.h"

// The kernel lends the helpers that read memory only to a program that declares such a licence.
char declared_license[] SEC("license") = "Dual MIT/GPL";

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct shared_state));
} shared SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct cpu_state));
} cpus SEC(".maps");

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
  const struct task_struct *task = bpf_get_current_task_btf();
  const struct task_struct *leader = task->group_leader;
  const __u64 *name = (const __u64 *)leader->comm;
  __u64 hash = mix(mix(task->tgid, leader->start_time), task->self_exec_id), cgroups;
  hash = mix(mix(hash, name[0]), name[1]);
  if (hashes_cgroups) {
    bpf_probe_read_kernel(&cgroups, sizeof cgroups, &task->cgroups);
    hash = mix(mix(hash, cgroups), bpf_get_current_cgroup_id());
  }
  return mix(hash, 0) & ~VERDICT_MASK;
}

// Zero if the capture has not given one.
static __always_inline __u32 verdict_on(const struct run *run, __u64 identity) {
  __u32 home = verdict_home_slot(identity);
  __u64 entry = run->shared->verdicts[home];
  if ((entry & ~VERDICT_MASK) != identity)
    entry = run->shared->verdicts[(home ^ 1) & (VERDICT_SLOTS - 1)];
  return (entry & ~VERDICT_MASK) == identity ? entry & VERDICT_MASK : 0;
}

// A copy of megabytes can take longer than the period, and the program would hardly run. So long
// copies get half of a CPU's time at most, after a burst.
VERIFIED_ONCE long copy_stacks(struct shared_state *state, struct cpu_state *cpu, __u32 verdict) {
  enum { BURST_NS = 50 * 1000 * 1000 };
  if (!state || !cpu) return 0;
  struct receipt_range *ranges = cpu->receipt.ranges;
  __u64 max_bytes = state->max_copy_bytes, began_ns = 0;
  if (ranges[0].end - ranges[0].start > SHORT_COPY_BYTES ||
      ranges[1].end - ranges[1].start > SHORT_COPY_BYTES) {
    began_ns = bpf_ktime_get_ns();
    if (cpu->budget_used_until_ns > began_ns + BURST_NS && max_bytes > SHORT_COPY_BYTES) {
      cpu->receipt.flags |= RECEIPT_OVER_BUDGET;
      max_bytes = SHORT_COPY_BYTES;
    }
  }
  __u64 guessed_bytes = (__u64)(verdict ?: INITIAL_COPY_STEPS) * COPY_STEP_BYTES;
  max_bytes -= copy_range(state, cpu, &ranges[0], max_bytes, guessed_bytes);
  if (ranges[1].start) copy_range(state, cpu, &ranges[1], max_bytes, guessed_bytes);
  if (!began_ns || (cpu->receipt.flags & RECEIPT_OVER_BUDGET)) return 0;
  if (cpu->budget_used_until_ns < began_ns) cpu->budget_used_until_ns = began_ns;
  cpu->budget_used_until_ns += 2 * (bpf_ktime_get_ns() - began_ns);
  return 0;
}

static __always_inline void begin_receipt(struct cpu_state *cpu, __u64 identity, __u32 flags) {
  struct receipt *receipt = &cpu->receipt;
  receipt->mark = RECEIPT_MARK;
  receipt->flags = flags;
  receipt->piece_count = receipt->stack_piece_count = 0;
  receipt->identity = identity;
  receipt->dropped.age_ns = cpu->dropped_at_ns ? bpf_ktime_get_ns() - cpu->dropped_at_ns : 0;
  receipt->ranges[0] = receipt->ranges[1] = (struct receipt_range){0};
  receipt->goroutine_pc = 0;
}

static __always_inline bool send_receipt(void *context, struct cpu_state *cpu) {
  __u64 count = AT_MOST(cpu->receipt.piece_count, MAX_RECEIPT_PIECES);
  return !bpf_perf_event_output(
      context, &outputs, BPF_F_CURRENT_CPU, &cpu->receipt.mark,
      sizeof cpu->receipt - sizeof cpu->receipt.size + count * sizeof *cpu->pieces);
}

// A record in the ring of changes wakes the capture at once.
static __always_inline void wake_capture(void *context, const struct run *run) {
  __u32 nothing = 0;
  bpf_perf_event_output(context, &outputs, run->shared->cpu_count + bpf_get_smp_processor_id(),
                        &nothing, sizeof nothing);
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

static __always_inline void count_lost(const struct run *run, __u64 identity) {
  struct cpu_state *cpu = run->cpu;
  __u64 slot = AT_MOST((identity >> 32) % LOSS_SLOTS, LOSS_SLOTS - 2);
  struct lost_samples *lost = &cpu->lost[slot];
  if (lost->identity != identity && lost->count != lost->counted) {
    slot = AT_MOST((identity >> 48) % LOSS_SLOTS, LOSS_SLOTS - 2);
    lost = &cpu->lost[slot];
  }
  if (lost->count == lost->counted) {
    struct bpf_pidns_info ids;
    lost->identity = identity;
    lost->pid = read_ids(run->shared, &ids) ? (__s64)ids.tgid : -1;
  }
  if (lost->identity != identity) lost = &cpu->lost[LOSS_SLOTS - 1];
  __sync_fetch_and_add(&lost->count, 1);
}

// False if the ring was full.
static __always_inline bool take_sample(void *context, const struct run *run, __u64 identity,
                                        __u32 verdict) {
  struct cpu_state *cpu = run->cpu;
  const struct shared_state *state = run->shared;
  cpu->first_place = cpu->place;
  begin_receipt(cpu, identity, 0);
  find_ranges(run->shared, cpu);
  copy_stacks(run->shared, cpu, verdict);
  cpu->receipt.stack_piece_count = cpu->receipt.piece_count;
  if (state->python_count && cpu->receipt.piece_count) copy_python_chain(run->shared, cpu);
  bool is_sent = !(cpu->receipt.flags & RECEIPT_NO_ROOM) && send_receipt(context, cpu);
  if (!is_sent) {
    undo_copy(run->shared, cpu);
    if (!(cpu->receipt.flags & RECEIPT_NO_ROOM) || !send_receipt(context, cpu)) {
      count_lost(run, identity);
      return false;
    }
  }
  cpu->dropped_at_ns = 0;
  cpu->is_receipt_current = true;
  bool is_new = !verdict && state->wakes_for_new_processes && identity != cpu->last_new_identity;
  if (is_new) cpu->last_new_identity = identity;
  if (is_new ||
      (cpu->place.block_plus_one != cpu->first_place.block_plus_one &&
       (__s32)(state->taken - state->taken_at_last_pass) >= (__s32)state->blocks_per_wakeup))
    wake_capture(context, run);
  return true;
}

// For a sample out of scope that the kernel goes on to write.
static __always_inline void send_unwanted_receipt(void *context, struct cpu_state *cpu) {
  if (!cpu->is_receipt_current) return;
  begin_receipt(cpu, 0, RECEIPT_UNWANTED);
  cpu->is_receipt_current = !send_receipt(context, cpu);
}

// The next sample in scope is weighed by how far the count has come since this one.
static __always_inline void drop(const struct overflow *overflow, const struct run *run) {
  struct cpu_state *cpu = run->cpu;
  struct dropped_sample *dropped = &cpu->receipt.dropped;
  cpu->dropped++;
  cpu->dropped_at_ns = bpf_ktime_get_ns();
  dropped->count = cpu->receipt.reading.count;
  dropped->is_in_kernel = overflow->pc >> 63;
  read_ids(run->shared, (struct bpf_pidns_info *)&dropped->tid);
}

static __always_inline bool begin_run(struct run *run) {
  __u32 first = 0, number = bpf_get_smp_processor_id();
  run->shared = bpf_map_lookup_elem(&shared, &first);
  run->cpu = bpf_map_lookup_elem(&cpus, &number);
  return run->shared && run->cpu && run->cpu->is_sampled;
}

int on_overflow(struct overflow *overflow);
int on_tracepoint(void *context);

// Returns whether the kernel is to write its sample.
SEC("perf_event") int on_overflow(struct overflow *overflow) {
  struct run run;
  if (!begin_run(&run)) return false;
  run.cpu->runs++;
  run.cpu->periods += overflow->period;
  __u64 identity = current_identity(run.shared->hashes_cgroups);
  __u32 verdict = verdict_on(&run, identity);
  bool writes_sample = run.shared->writes_samples;
  if (writes_sample)
    bpf_perf_prog_read_value((void *)overflow, (void *)&run.cpu->receipt.reading,
                             sizeof run.cpu->receipt.reading);
  if (verdict != VERDICT_OUT)
    return take_sample(overflow, &run, identity, verdict) && !writes_sample;
  if (writes_sample) drop(overflow, &run);
  return !writes_sample;
}

// Returning false would hide the hit from everybody's perf events.
SEC("tracepoint") int on_tracepoint(void *context) {
  struct run run;
  if (!begin_run(&run)) return true;
  __u64 identity = current_identity(run.shared->hashes_cgroups);
  __u32 verdict = verdict_on(&run, identity);
  if (verdict == VERDICT_OUT) {
    send_unwanted_receipt(context, run.cpu);
  } else {
    take_sample(context, &run, identity, verdict);
  }
  return true;
}
