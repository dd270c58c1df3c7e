// The sampler, a BPF program that runs at each overflow of a perf event, or each hit of a
// tracepoint, or when a hook of waits.bpf.c calls it. It holds no unwind tables, so a process needs
// no preparation. At a sample:
//
// 1. It hashes all that a scope depends on, and drops the sample if that identity is known to be
//    out of scope. A new identity is sampled and judged in user space, so a fork loses nothing.
// 2. If the process has a runtime with a copier, it calls that (runtimes/bpf_copier.h).
// 3. It copies the stack into the pool (copy.h), as far as it has found its end (stack_end.h).
// 4. It sends a receipt (shared.h).
//
// A fault here can freeze a machine, so first load a changed program with `tools/test guest`.
#include "src/profiling/capture/bpf/kernel/copy.h"
#include "src/profiling/capture/bpf/kernel/receipts.h"
#include "src/profiling/capture/bpf/kernel/stack_end.h"

// A copy of megabytes can take longer than the period, and the program would hardly run. So long
// copies get half of a CPU's time at most, after a burst.
VERIFIED_ONCE long copy_stacks(struct shared_state *state, struct cpu_state *cpu,
                               __u64 runtimes_end) {
  enum { BURST_NS = 50 * 1000 * 1000 };
  if (!state || !cpu) return 0;
  struct receipt_range *ranges = cpu->receipt.ranges;
  __u64 max_bytes = state->max_copy_bytes, began_ns = 0;
  if (runtimes_end && runtimes_end - ranges[0].start < max_bytes) {
    max_bytes = runtimes_end - ranges[0].start;
    ranges[0].end = ranges[0].end ?: runtimes_end;
  }
  // A stack that must be cut anyway gives way to other samples when the pool runs low.
  if (max_bytes > SHORT_COPY_BYTES && ranges[0].end > ranges[0].start + max_bytes &&
      state->taken - state->returned > state->block_count / 2)
    max_bytes = SHORT_COPY_BYTES;
  if (max_bytes > SHORT_COPY_BYTES && (ranges[0].end - ranges[0].start > SHORT_COPY_BYTES ||
                                       ranges[1].end - ranges[1].start > SHORT_COPY_BYTES)) {
    began_ns = bpf_ktime_get_ns();
    if (cpu->budget_used_until_ns > began_ns + BURST_NS) {
      cpu->receipt.flags |= RECEIPT_OVER_BUDGET;
      max_bytes = SHORT_COPY_BYTES;
    }
  }
  __u64 guessed_bytes = (__u64)(cpu->verdict ?: INITIAL_COPY_STEPS) * COPY_STEP_BYTES;
  max_bytes -= copy_range(state, cpu, &ranges[0], max_bytes, guessed_bytes);
  if (ranges[1].start) copy_range(state, cpu, &ranges[1], max_bytes, guessed_bytes);
  if (!began_ns || (cpu->receipt.flags & RECEIPT_OVER_BUDGET)) return 0;
  if (cpu->budget_used_until_ns < began_ns) cpu->budget_used_until_ns = began_ns;
  cpu->budget_used_until_ns += 2 * (bpf_ktime_get_ns() - began_ns);
  return 0;
}

// A record in the ring of changes wakes the capture at once.
static __always_inline void wake_capture(void *context, const struct run *run) {
  __u32 nothing = 0;
  bpf_perf_event_output(context, &outputs, run->shared->cpu_count + bpf_get_smp_processor_id(),
                        &nothing, sizeof nothing);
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

// False if the process is out of scope.
static __always_inline bool begin_sample(const struct run *run, struct copier_scratch *scratch) {
  struct cpu_state *cpu = run->cpu;
  __u64 identity = current_identity(run->shared->hashes_cgroups);
  cpu->verdict = verdict_find(run->shared->verdicts, identity);
  if (cpu->verdict == VERDICT_OUT) return false;
  cpu->first_place = cpu->place;
  begin_receipt(cpu, identity, 0);
  find_ranges(run->shared, cpu);
  cpu->next_way =
      run->shared->layouts.added_count && cpu->receipt.ranges[0].start ? 0 : LAYOUT_WAYS;
  scratch->has_frames = scratch->copy.stack_end = scratch->copy.size = 0;
  return true;
}

// Prepares the scratch for the next layout that the process may have. False if none is left.
VERIFIED_ONCE long prepare_copier(const struct shared_state *state, struct cpu_state *cpu,
                                  struct copier_scratch *scratch) {
  if (!state || !cpu || !scratch || scratch->has_frames || cpu->next_way == LAYOUT_WAYS)
    return false;
  const void *task = bpf_get_current_task_btf();
  __u64 vdso, way = LAYOUT_WAYS;
  bpf_probe_read_kernel(&vdso, sizeof vdso, &FIELD(__u64, memory_of(task), MM_VDSO));
  const struct layout_slot *set =
      state->layouts.sets[AT_MOST(layout_table_set_of(vdso), LAYOUT_SETS - 1)];
#pragma unroll
  for (__u64 i = LAYOUT_WAYS; i--;)
    if (i >= cpu->next_way && set[i].vdso_plus_one == vdso + 1) way = i;
  if (way == LAYOUT_WAYS) return false;
  cpu->next_way = way + 1;
  bpf_probe_read_kernel(&scratch->layout, sizeof scratch->layout,
                        &set[AT_MOST(way, LAYOUT_WAYS - 1)].layout);
  scratch->thread_pointer = thread_pointer(task);
  scratch->pc = registers_of(task)->pc;
  scratch->sp = registers_of(task)->sp;
  scratch->fp = registers_of(task)->general[USER_FRAME_POINTER];
  scratch->first_argument = registers_of(task)->general[USER_FIRST_ARGUMENT];
  scratch->bytecode_register = registers_of(task)->general[USER_BYTECODE];
  scratch->process_serial = cpu->receipt.identity;
  return scratch->layout.runtime != RUNTIME_NONE;
}

// False if the ring was full. After a call of a copier, the program starts again and comes here.
static __always_inline bool finish_sample(void *context, const struct run *run,
                                          struct copier_scratch *scratch) {
  struct cpu_state *cpu = run->cpu;
  struct shared_state *state = run->shared;
  if (prepare_copier(state, cpu, scratch))
    bpf_tail_call(context, &programs, scratch->layout.runtime);
  copy_stacks(state, cpu, scratch->copy.stack_end);
  cpu->receipt.stack_piece_count = cpu->receipt.piece_count;
  if (scratch->copy.size) copy_runtime_bytes(state, cpu, &scratch->copy);
  __u64 identity = cpu->receipt.identity;
  bool is_sent = !(cpu->receipt.flags & RECEIPT_NO_ROOM) && send_receipt(context, cpu);
  if (!is_sent) {
    undo_copy(state, cpu);
    scratch->lost_copies++;
    if (!(cpu->receipt.flags & RECEIPT_NO_ROOM) || !send_receipt(context, cpu)) {
      count_lost(run, identity);
      return false;
    }
  }
  cpu->dropped_at_ns = 0;
  cpu->is_receipt_current = true;
  bool is_new =
      !cpu->verdict && state->wakes_for_new_processes && identity != cpu->last_new_identity;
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
  dropped->is_in_kernel = overflow->registers.pc >> 63;
  read_ids(run->shared, (struct bpf_pidns_info *)&dropped->tid);
}

// Returns whether the kernel is to write its sample of an overflow.
static __always_inline bool run_sampler(void *context, bool is_overflow) {
  __u32 first = 0, number = bpf_get_smp_processor_id();
  struct copier_scratch *scratch = find_scratch();
  struct run run = {bpf_map_lookup_elem(&shared, &first), bpf_map_lookup_elem(&cpus, &number)};
  if (!scratch || !run.shared || !run.cpu) return false;
  bool is_resumed = scratch->is_returning;
  scratch->is_returning = false;
  if (!is_resumed && !run.cpu->is_sampled) return false;
  if (!is_resumed && is_overflow) {
    run.cpu->runs++;
    run.cpu->periods += ((const struct overflow *)context)->period;
    if (run.shared->writes_samples)
      bpf_perf_prog_read_value(context, (void *)&run.cpu->receipt.reading,
                               sizeof run.cpu->receipt.reading);
  }
  if (is_resumed || begin_sample(&run, scratch))
    return finish_sample(context, &run, scratch) && !run.shared->writes_samples;
  if (!is_overflow && !run.shared->writes_samples) send_unwanted_receipt(context, run.cpu);
  if (is_overflow && run.shared->writes_samples) drop(context, &run);
  return !run.shared->writes_samples;
}

SEC("perf_event") int on_overflow(void *context) { return run_sampler(context, true); }

// Returning false would hide the hit from everybody's perf events.
SEC("tracepoint") int on_tracepoint(void *context) { return run_sampler(context, false), true; }

SEC("raw_tp") int on_wait(void *context) { return run_sampler(context, false); }
