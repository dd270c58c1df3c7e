// The part of the intake that decides what becomes of a sample.
#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/profiling/perf/intake.h"
#include "src/profiling/perf/task_names.h"

static uint8_t cpu_mode_of(uint16_t misc) {
  // Packets number the modes as the kernel does.
  uint8_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
  return mode <= PERF_RECORD_MISC_GUEST_USER ? mode : 0;
}

static bool add_with_counts(struct intake *intake, const struct cpu_events *events,
                            struct entry head) {
  head.cpu = events->number;
  head.word_count = intake->events->config->events.count;
  struct entry *entry = entries_add(intake->feed, head);
  for (size_t i = 0; entry && i < head.word_count; i++) entry->words[i] = events->counts[i].total;
  return entry;
}

// Counts are running totals, so the sample before one in scope gives that one its weight.
static void add_held_sample(struct intake *intake, struct cpu_events *events) {
  events->has_held_sample = false;
  add_with_counts(intake, events,
                  (struct entry){ENTRY_SAMPLE, cpu_mode_of(events->held_misc),
                                 PB__SKIP_REASON__OUT_OF_SCOPE, .pid = events->held_pid,
                                 .tid = events->held_tid, .time_ns = events->held_time_ns});
}

// An inherited event reads only its own thread's counts on this CPU.
static void add_thread_reading(struct cpu_events *events, size_t count,
                               const struct sample_record *sample) {
  uint64_t *last = hash_map_get(&events->thread_counts, sample->tid);
  if (!last) last = calloc(count, sizeof *last);
  if (!last || !hash_map_put(&events->thread_counts, sample->tid, last)) {
    free(last);
    return;
  }
  for (size_t i = 0; i < MIN(count, sample->group.count); i++) {
    uint64_t value = sample->group.words[i * sample->group.stride];
    events->counts[i].total += value - MIN(last[i], value);
    last[i] = value;
  }
}

static void update_counts(const struct intake *intake, struct cpu_events *events,
                          const struct sample_record *sample) {
  if (sample->group.count && intake->events->tasks.threads.count) {
    add_thread_reading(events, intake->events->config->events.count, sample);
  } else if (sample->group.count) {
    event_set_note_reading(intake->events, events, &sample->group);
    if (sample->group.stride > 1)
      events->missed_periods =
          sample->group.words[1] - MIN(events->lost_in_records, sample->group.words[1]);
  } else {
    events->counts[0].total += sample->period ?: intake->events->config->period;
  }
}

static void leave_out(struct intake *intake, struct cpu_events *events, uint16_t misc,
                      const struct sample_record *sample) {
  intake->totals->out_of_scope++;
  if (intake->events->config->options.off_cpu) return;
  update_counts(intake, events, sample);
  events->has_held_sample = true;
  events->held_pid = sample->pid;
  events->held_tid = sample->tid;
  events->held_misc = misc;
  events->held_time_ns = sample->time_ns;
  if (!intake->elides) add_held_sample(intake, events);
}

// The kernel also starts threads inside a process, which never leave the kernel.
static bool has_no_user_side(const struct thread *thread, uint16_t misc) {
  return thread->process->is_kernel_thread ||
         (cpu_mode_of(misc) == PERF_RECORD_MISC_KERNEL &&
          (text_starts_with(thread->name, "iou-wrk-") ||
           text_starts_with(thread->name, "iou-sqp-") || text_starts_with(thread->name, "vhost-")));
}

// After its last mapping, an exec goes on for a moment with the old program's registers. Their
// address may lie in the new program, but they lead to no stack. A chain may be as short for lack
// of frame pointers, so it counts only while the exec is fresh.
static bool has_old_registers(const struct intake *intake, const struct process *process,
                              const struct sample_record *sample, bool is_given) {
  enum { FRESH_MS = 100 };
  if (process->exec_state != EXEC_MAPPED) return process->exec_state == EXEC_LOADING;
  if (!is_given) return !sample->stack_bytes;
  return sample->user_chain.count == 1 && sample->time_ns + intake->realtime_offset_ns <
                                              process->started_at_ns + FRESH_MS * NS_PER_MS;
}

// How the user's part of the stack is found, and how it ends if that finds nothing.
static enum unwind_method choose_method(const struct intake *intake, const struct thread *thread,
                                        uint16_t misc, const struct sample_record *sample,
                                        enum stack_end *end) {
  const struct event_config *config = intake->events->config;
  struct process *process = thread->process;
  bool is_given = config->user_frames == PB__UNWIND_MODE__UNWIND_KERNEL_FRAME_POINTER;
  if (cpu_mode_of(misc) == PERF_RECORD_MISC_USER) process->exec_state = EXEC_NONE;
  *end = STACK_WHOLE;
  if (!event_config_has_user_frames(config) || has_no_user_side(thread, misc))
    return UNWIND_NOTHING;
  if (thread->has_exited || (is_given ? !sample->user_chain.count : !sample->registers)) {
    *end = STACK_IN_EXIT;
  } else if (intake->blind_until_ns) {
    *end = STACK_LOST_MAPPINGS;
  } else if (has_old_registers(intake, process, sample, is_given)) {
    *end = STACK_IN_EXEC;
  } else if (!process->space) {
    *end = STACK_NO_MAPPING;
  }
  if (*end) return UNWIND_NOTHING;
  if (process->exec_state == EXEC_MAPPED) *end = STACK_IN_EXEC;
  if (sample->stack_bytes || sample->user_chain.count > 1) process->exec_state = EXEC_NONE;
  if (sample->register_abi == PERF_SAMPLE_REGS_ABI_32) {
    *end = STACK_32_BIT;
    return UNWIND_INNERMOST;
  }
  if (is_given) return UNWIND_GIVEN_CHAIN;
  return config->user_frames == PB__UNWIND_MODE__UNWIND_DWARF ? UNWIND_BY_CFI
                                                              : UNWIND_BY_FRAME_POINTERS;
}

// Sets the entry's `has_job`, or its reason if the queue is full.
static void add_job(struct intake *intake, const struct thread *thread, uint16_t misc,
                    const struct sample_record *sample, struct entry *head) {
  enum stack_end end;
  enum unwind_method method = choose_method(intake, thread, misc, sample, &end);
  size_t kernel_count = sample->kernel_chain.count;
  size_t user_count = method == UNWIND_GIVEN_CHAIN ? sample->user_chain.count : 0;
  bool needs_stack = method == UNWIND_BY_CFI || method == UNWIND_BY_FRAME_POINTERS;
  if (!method && !end && !kernel_count) return;
  struct registers registers = {0};
  size_t stack_bytes = 0;
  if (method && sample->registers) cpu_read_perf_registers(sample->registers, &registers);
  if (needs_stack)
    stack_bytes = process_stack_bytes(thread->process, &intake->processes.context,
                                      registers.values[REGISTER_SP], sample->stack_bytes);
  intake->feed->sampled_at_ns = sample->time_ns + intake->realtime_offset_ns;
  struct unwind_job *job = unwind_queue_add_job(
      intake->feed, method ? thread->process->space : NULL, kernel_count + user_count, stack_bytes);
  head->has_job = job;
  if (!job) {
    head->skip_reason = PB__SKIP_REASON__QUEUE_FULL;
    return;
  }
  job->method = method;
  job->end = end;
  job->kernel_count = kernel_count;
  job->user_count = user_count;
  if (kernel_count)
    memcpy(job->addresses, sample->kernel_chain.items, kernel_count * sizeof(uint64_t));
  if (user_count)
    memcpy(job->addresses + kernel_count, sample->user_chain.items, user_count * sizeof(uint64_t));
  job->sample.registers = registers;
  job->sample.stack.start = registers.values[REGISTER_SP];
  job->sample.is_copy_full = sample->is_stack_full;
  if (stack_bytes) memcpy((void *)job->sample.stack.bytes, sample->stack, stack_bytes);
}

static struct thread *find_in_scope(struct intake *intake, uint16_t misc,
                                    const struct sample_record *sample) {
  const struct event_config *config = intake->events->config;
  struct thread *thread =
      process_table_for_sample(&intake->processes, sample->pid, sample->tid, sample->cgroup_id,
                               cpu_mode_of(misc) == PERF_RECORD_MISC_KERNEL);
  if (!thread || (thread->process->is_kernel_thread && !config->kernel_frames)) return NULL;
  // Neither an idle CPU nor a thread that has ended is waiting for anything.
  return config->options.off_cpu && (!sample->tid || thread->has_exited) ? NULL : thread;
}

void intake_on_sample(struct intake *intake, struct cpu_events *events,
                      const struct perf_event_header *header) {
  const struct event_config *config = intake->events->config;
  struct sample_record sample;
  intake->totals->read++;
  if (!records_parse_sample(header, &intake->events->layout, &sample)) {
    intake->totals->skipped++;
    return;
  }
  struct thread *thread = config->has_scope ? find_in_scope(intake, header->misc, &sample) : NULL;
  if (config->has_scope && !thread) {
    leave_out(intake, events, header->misc, &sample);
    return;
  }
  if (events->has_held_sample) add_held_sample(intake, events);
  update_counts(intake, events, &sample);
  struct entry head = {ENTRY_SAMPLE, cpu_mode_of(header->misc), .pid = sample.pid,
                       .tid = sample.tid, .time_ns = sample.time_ns};
  if (thread) {
    task_names_add(intake->feed, thread, *intake->epoch, config->clock, sample.time_ns);
    add_job(intake, thread, header->misc, &sample, &head);
  }
  if (config->options.off_cpu && head.has_job &&
      hash_map_put(&intake->blocked, sample.tid, intake)) {
    head.kind = ENTRY_BLOCKED;
  }
  intake->totals->skipped += !add_with_counts(intake, events, head);
}

void intake_on_switch(struct intake *intake, const struct cpu_events *events, uint16_t misc,
                      const struct side_record *record) {
  bool is_out = misc & PERF_RECORD_MISC_SWITCH_OUT;
  if (is_out && !(misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)) return;
  if (!hash_map_remove(&intake->blocked, record->tid)) return;
  entries_add(intake->feed,
              (struct entry){is_out ? ENTRY_PREEMPTED : ENTRY_RESUMED, .cpu = events->number,
                             .tid = record->tid, .time_ns = record->time_ns});
}
