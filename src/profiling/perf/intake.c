#include "src/profiling/perf/intake.h"

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/profiling/common/task_packet.h"
#include "src/profiling/perf/earlier_waits.h"
#include "src/profiling/perf/instance.h"
#include "src/profiling/process/silent_moves.h"

// How the user-space part of a stack is found, and how it ends if that finds nothing.
struct unwind_plan {
  enum unwind_method method;
  enum stack_end end;
};

static bool add_with_counts(struct intake *intake, struct entry head, const uint64_t *counts) {
  head.word_count = intake->config->events.count;
  struct entry *entry = entries_add(&intake->instance->feed, head);
  for (size_t i = 0; entry && i < head.word_count; i++) entry->words[i] = counts[i];
  return entry;
}

static bool hold(struct intake *intake, const struct sample *sample) {
  if (!VECTOR_RESERVE(&intake->held, sample->cpu + (size_t)1)) return false;
  intake->held.items[sample->cpu] = (struct held_sample){sample->time_ns, sample->pid, sample->tid,
                                                         sample->cpu_mode, sample->counts[0]};
  return true;
}

// Counts are running totals, so the sample before one in scope gives that one its weight. With a
// clock alone, no other sample out of scope matters.
static void leave_out(struct intake *intake, struct entry head, const struct sample *sample) {
  const struct capture_config *config = intake->config;
  intake->instance->queued_totals.read++;
  intake->instance->queued_totals.out_of_scope++;
  head.skip_reason = PB__SKIP_REASON__OUT_OF_SCOPE;
  if (capture_config_has_waits(config)) return;
  if (config->events.count == 1 && event_spec_is_clock(config->events.items) &&
      hold(intake, sample))
    return;
  if (head.cpu < intake->held.capacity) intake->held.items[head.cpu].time_ns = 0;
  add_with_counts(intake, head, sample->counts);
}

static void on_dropped_count(struct capture_sink *sink, uint64_t count) {
  struct sample_totals *queued_totals = &((struct intake *)sink)->instance->queued_totals;
  queued_totals->read += count;
  queued_totals->out_of_scope += count;
}

static void on_dropped_sample(struct capture_sink *sink, const struct sample *sample) {
  struct intake *intake = (struct intake *)sink;
  if (!capture_config_has_waits(intake->config)) hold(intake, sample);
}

static void add_held_sample(struct intake *intake, uint32_t number) {
  struct held_sample *held = number < intake->held.capacity ? &intake->held.items[number] : NULL;
  if (!held || !held->time_ns) return;
  add_with_counts(intake,
                  (struct entry){ENTRY_SAMPLE, held->cpu_mode, PB__SKIP_REASON__OUT_OF_SCOPE,
                                 .cpu = number, held->pid, held->tid, held->time_ns},
                  &held->count);
  held->time_ns = 0;
}

// Names are written again whenever interning has restarted, so that a wrapped buffer has them.
static uint64_t current_epoch(const struct intake *intake) {
  return intake->instance->output.restarts + intake->ended_parts;
}

static void add_name_packet(struct intake *intake, const struct thread *thread,
                            enum task_packet_kind kind, uint64_t time_ns) {
  AUTO_BUFFER struct buffer packet = {0};
  // The importer names the idle task itself.
  if (thread->tid && task_packet_pack(&packet, thread, kind, intake->config->clock, time_ns))
    entries_add_bytes(&intake->instance->feed, (struct entry){.kind = ENTRY_PACKET},
                      cursor_over(packet.data, packet.size));
}

static void add_own_names(struct intake *intake, struct thread *thread, uint64_t time_ns) {
  uint64_t epoch = current_epoch(intake);
  process_title_follow(thread->process, &intake->processes.context, time_ns);
  bool has_process = thread->process->named_in_epoch != epoch;
  if (!has_process && thread->named_in_epoch == epoch) return;
  thread->named_in_epoch = thread->process->named_in_epoch = epoch;
  if (has_process) process_name_cgroup(thread->process, &intake->processes.context);
  thread->process->is_cgroup_fresh = false;
  add_name_packet(intake, thread, has_process ? TASK_PACKET_WITH_PROCESS : TASK_PACKET_OF_THREAD,
                  time_ns);
}

void intake_correct_name(struct intake *intake, struct thread *thread) {
  if (thread->named_in_epoch)
    add_name_packet(intake, thread, TASK_PACKET_CORRECTION, clock_ns(intake->config->clock));
}

// A report takes a trace's first process for its command. That may be a shell, with no sample.
static void add_names(struct intake *intake, struct thread *thread, uint64_t time_ns) {
  struct pid_list ancestors = intake->processes.context.scope->ancestors;
  if (UNLIKELY(thread->process->named_in_epoch != current_epoch(intake)) && ancestors.count) {
    struct thread *command = hash_map_get(&intake->processes.threads, ancestors.items[0]);
    if (command && command->process->verdict == SCOPE_IN) add_own_names(intake, command, time_ns);
  }
  add_own_names(intake, thread, time_ns);
}

void intake_start_part(struct intake *intake, uint64_t time_ns) {
  struct thread *thread;
  intake->ended_parts++;
  HASH_MAP_EACH (thread, &intake->processes.threads)
    if (hash_map_get(&intake->blocked, thread->tid)) add_names(intake, thread, time_ns);
}

// The kernel also starts threads inside a process, which never leave the kernel.
static bool has_no_user_side(const struct thread *thread, const struct sample *sample) {
  return thread->process->state == PROCESS_KERNEL_THREAD ||
         (sample->cpu_mode == CPU_MODE_KERNEL &&
          (text_starts_with(thread->name, "iou-wrk-") ||
           text_starts_with(thread->name, "iou-sqp-") || text_starts_with(thread->name, "vhost-")));
}

// After its last mapping, an exec goes on for a moment with the old program's registers. Their
// address may lie in the new program, but they lead to no stack. A chain may be as short for lack
// of frame pointers, so it counts only while the exec is fresh.
static bool has_old_registers(const struct process *process, const struct sample *sample,
                              bool is_given) {
  enum { FRESH_MS = 100 };
  if (process->state != PROCESS_EXEC_MAPPED) return process->state == PROCESS_EXEC_LOADING;
  if (!is_given) return !sample->stack.size;
  return sample->user_chain.count == 1 &&
         sample->real_time_ns < process->started_at_ns + FRESH_MS * NS_PER_MS;
}

static struct unwind_plan choose_plan(const struct intake *intake, const struct thread *thread,
                                      const struct sample *sample) {
  Pb__UnwindMode mode = intake->config->user_frames;
  const struct process *process = thread->process;
  bool is_given = mode == PB__UNWIND_MODE__UNWIND_KERNEL_FRAME_POINTER;
  if (mode == PB__UNWIND_MODE__UNWIND_SKIP || has_no_user_side(thread, sample))
    return (struct unwind_plan){0};
  if (sample->why_no_stack) return (struct unwind_plan){.end = sample->why_no_stack};
  if (is_given && sample->is_chain_full && !sample->user_chain.count)
    return (struct unwind_plan){.end = STACK_TRUNCATED};
  if (thread->has_exited || (is_given ? !sample->user_chain.count : !sample->registers.valid))
    return (struct unwind_plan){.end = STACK_IN_EXIT};
  if (intake->changes_lost_until_ns) return (struct unwind_plan){.end = STACK_LOST_MAPPINGS};
  if (has_old_registers(process, sample, is_given))
    return (struct unwind_plan){.end = STACK_IN_EXEC};
  if (!process->space) return (struct unwind_plan){.end = STACK_NO_MAPPING};
  if (sample->is_32_bit && !cpu_32_bit) return (struct unwind_plan){UNWIND_INNERMOST, STACK_32_BIT};
  if (!is_given && !registers_have(&sample->registers, REGISTER_FP))
    return (struct unwind_plan){UNWIND_BY_CFI, STACK_BLOCKED};
  return (struct unwind_plan){is_given                                ? UNWIND_GIVEN_CHAIN
                              : mode == PB__UNWIND_MODE__UNWIND_DWARF ? UNWIND_BY_CFI
                                                                      : UNWIND_BY_FRAME_POINTERS,
                              process_is_in_exec(process) ? STACK_IN_EXEC : STACK_WHOLE};
}

static void note_full_chain(struct intake *intake, const struct sample *sample) {
  intake->has_noted_full_chain = true;
  trace_notes_say(
      &intake->instance->notes,
      "the kernel walks at most %zu frames of a stack, and cuts deeper ones; raise that with "
      "`sudo sysctl kernel.perf_event_max_stack=1000` while nothing is being recorded",
      sample->kernel_chain.count + sample->user_chain.count);
}

// Sets the entry's `has_job`, or its reason if the queue is full.
static void add_job(struct intake *intake, const struct thread *thread, struct sample *sample,
                    struct entry *head) {
  struct process *process = thread->process;
  if (sample->cpu_mode == CPU_MODE_USER) process_end_exec(process);
  if (UNLIKELY(!process->was_searched)) runtime_search_look(&intake->runtimes, process, 0);
  silent_moves_follow(process, &intake->processes.context, sample->real_time_ns);
  struct unwind_plan plan = choose_plan(intake, thread, sample);
  if (!plan.method && !plan.end && !sample->kernel_chain.count) return;
  if (UNLIKELY(sample->is_chain_full) && !intake->has_noted_full_chain)
    note_full_chain(intake, sample);
  if (plan.method && (sample->stack.size || sample->user_chain.count > 1))
    process_end_exec(process);
  bool may_run_past_end = plan.method && sample->stack.size && !sample->stack.scattered;
  if (may_run_past_end) process_count_sample(process, &intake->processes.context);
  if (may_run_past_end && sample->stack.start < process->stack_end)
    sample->stack.size = MIN(process->stack_end - sample->stack.start, sample->stack.size);
  head->has_job = unwind_queue_add_sample(
      &intake->instance->feed, sample, plan.method ? process->space : NULL, plan.method, plan.end);
  if (!head->has_job) head->skip_reason = PB__SKIP_REASON__QUEUE_FULL;
}

static struct thread *find_in_scope(struct intake *intake, const struct sample *sample) {
  struct thread *thread =
      process_table_for_sample(&intake->processes, sample->pid, sample->tid, sample->cgroup_id,
                               sample->cpu_mode == CPU_MODE_KERNEL);
  if (!thread || !scope_wants_thread(intake->processes.context.scope, sample->pid, sample->tid) ||
      (thread->process->state == PROCESS_KERNEL_THREAD && !intake->config->kernel_frames))
    return NULL;
  // Neither an idle CPU nor a thread that has ended is waiting for anything.
  bool is_void = sample->tid ? sample->begins_wait && thread->has_exited
                             : capture_config_has_waits(intake->config);
  return is_void ? NULL : thread;
}

// For a sample that is not in scope.
static enum sample_verdict judge_process(const struct intake *intake, const struct sample *sample) {
  const struct process *process = hash_map_get(&intake->processes.processes, sample->pid);
  if (!process || intake->changes_lost_until_ns) return SAMPLE_UNWANTED;
  bool is_never_wanted =
      (process->state == PROCESS_KERNEL_THREAD && !intake->config->kernel_frames) ||
      (capture_config_has_waits(intake->config) && !sample->tid);
  return is_never_wanted || process_is_surely_out(process, &intake->processes.context)
             ? PROCESS_UNWANTED
             : SAMPLE_UNWANTED;
}

static bool is_unwanted(struct capture_sink *sink, pid_t pid) {
  struct intake *intake = (struct intake *)sink;
  const struct process *process = hash_map_get(&intake->processes.processes, pid);
  if (!process && pid && getpgid(pid) < 0) return false;
  struct sample sample = {.pid = pid, pid, .cgroup_id = process ? process->cgroup_id : 0};
  return !find_in_scope(intake, &sample) && judge_process(intake, &sample) == PROCESS_UNWANTED;
}

// Once the stream has passed a loss of changes, /proc is read again. What it showed at the loss has
// since been mixed with older changes.
static void end_loss_if_passed(struct intake *intake, uint64_t time_ns) {
  if (!UNLIKELY(intake->changes_lost_until_ns) || time_ns < intake->changes_lost_until_ns) return;
  intake->changes_lost_until_ns = 0;
  process_table_on_loss(&intake->processes);
}

// Forgets that a thread is blocked. With no ending the wait was none, or has a stack that we cannot
// trust.
static void end_wait(struct intake *intake, pid_t tid, uint32_t cpu_number, uint64_t time_ns,
                     const struct wait_ending *ending) {
  uint64_t read_at_ns = (uintptr_t)hash_map_remove(&intake->blocked, tid);
  struct entry head = {ENTRY_RESUMED, .cpu = cpu_number, .tid = tid, .time_ns = time_ns};
  if (!read_at_ns) return;
  if (!ending || ending->choice == WAIT_DROPPED || time_ns <= read_at_ns) {
    head.kind = ENTRY_NO_WAIT;
    entries_add(&intake->instance->feed, head);
  } else if (!intake->ended_at_ns || time_ns <= intake->ended_at_ns) {
    entries_add_with(&intake->instance->feed, head, ending, sizeof *ending);
  }
}

static bool begin_wait(struct intake *intake, struct entry head, const struct sample *sample,
                       uint64_t read_at_ns) {
  struct wait_beginning beginning = {sample->wait, sample->awake_ns};
  head.kind = ENTRY_BLOCKED;
  return hash_map_put(&intake->blocked, sample->tid,
                      (void *)(uintptr_t)read_at_ns) &&  // NOLINT(*-int-to-ptr)
         entries_add_with(&intake->instance->feed, head, &beginning, sizeof beginning);
}

// After a loss, a thread that we have seen no wait of may have run all the same.
void intake_add_earlier_wait(struct intake *intake, struct sample *sample, uint64_t read_at_ns) {
  if (intake->has_lost_samples || hash_map_get(&intake->blocked, sample->tid)) return;
  struct thread *thread = find_in_scope(intake, sample);
  if (!thread || has_no_user_side(thread, sample)) return;
  struct address_space *space =
      sample->stack.size && !intake->changes_lost_until_ns ? thread->process->space : NULL;
  add_names(intake, thread, sample->time_ns);
  struct entry head = {ENTRY_NO_WAIT, .has_job = true, .pid = sample->pid, sample->tid,
                       sample->time_ns};
  if (unwind_queue_add_sample(&intake->instance->feed, sample, space,
                              space ? UNWIND_BY_CFI : UNWIND_NOTHING, STACK_BLOCKED_EARLIER) &&
      !begin_wait(intake, head, sample, read_at_ns))
    entries_add(&intake->instance->feed, head);
}

// It counts among the samples only if the wait is written.
static void add_waker(struct intake *intake, struct thread *thread, struct sample *sample,
                      struct entry head) {
  const struct thread *woken = hash_map_get(&intake->processes.threads, sample->woken_tid);
  if (!woken || woken->process->verdict != SCOPE_IN) return;
  head.kind = ENTRY_WAKES;
  add_names(intake, thread, sample->time_ns);
  if (!sample->why_no_stack) add_job(intake, thread, sample, &head);
  entries_add_with(&intake->instance->feed, head, &(uint64_t){sample->woken_tid}, sizeof(uint64_t));
}

static void add_sample(struct intake *intake, struct thread *thread, struct sample *sample,
                       struct entry head) {
  struct instance *instance = intake->instance;
  add_held_sample(intake, sample->cpu);
  if (UNLIKELY((uintptr_t)hash_map_get(&intake->blocked, sample->tid) >= sample->time_ns))
    end_wait(intake, sample->tid, sample->cpu, sample->time_ns, NULL);
  if (thread) add_names(intake, thread, sample->time_ns);
  if (UNLIKELY(sample->fields.left))
    entries_add_bytes(&instance->feed,
                      (struct entry){ENTRY_FIELDS, .tid = sample->tid, sample->time_ns},
                      sample->fields);
  if (thread) add_job(intake, thread, sample, &head);
  // A wait counts as read only when it ends, since only then is it known what becomes of it.
  if (sample->begins_wait && head.has_job && begin_wait(intake, head, sample, 1)) return;
  // A wait that could not begin must not pass for a period of CPU time.
  if (sample->begins_wait) head.skip_reason = head.skip_reason ?: PB__SKIP_REASON__UNWIND_STAGE;
  instance->queued_totals.read++;
  instance->queued_totals.skipped += !add_with_counts(
      intake, head, capture_config_has_waits(intake->config) ? &sample->awake_ns : sample->counts);
}

static enum sample_verdict on_sample(struct capture_sink *sink, struct sample *sample) {
  struct intake *intake = (struct intake *)sink;
  struct entry head = {ENTRY_SAMPLE, sample->cpu_mode, .cpu = sample->cpu,
                       sample->pid,  sample->tid,      sample->time_ns};
  end_loss_if_passed(intake, sample->time_ns);
  struct thread *thread = intake->config->has_scope ? find_in_scope(intake, sample) : NULL;
  if (intake->config->has_scope && !thread) {
    leave_out(intake, head, sample);
    return judge_process(intake, sample);
  }
  if (UNLIKELY(sample->woken_tid) && thread) {
    add_waker(intake, thread, sample, head);
  } else if (sample->why_no_stack != STACK_OUT_OF_MEMORY) {
    add_sample(intake, thread, sample, head);
  }
  return SAMPLE_WANTED;
}

static bool read_blocked(struct capture_sink *sink, struct sample *sample, struct buffer *copy) {
  return earlier_waits_read_thread((struct intake *)sink, sample, copy);
}

static void on_reading(struct capture_sink *sink, const struct sample *sample) {
  struct intake *intake = (struct intake *)sink;
  intake->instance->queued_totals.read++;
  intake->instance->queued_totals.skipped += !add_with_counts(
      intake, (struct entry){ENTRY_POLLED, .cpu = sample->cpu, .time_ns = sample->time_ns},
      sample->counts);
}

// When an exec raises a process's privileges, or its user may not read the program, the kernel ends
// the events that the process has inherited. It reports that as an exit, although the process goes
// on. The rare one that truly dies there is found by the next sweep.
static void on_false_exit(struct intake *intake, const struct task_change *change) {
  if (!intake->config->tasks.threads.count || intake->has_noted_false_exit) return;
  intake->has_noted_false_exit = true;
  trace_notes_say(&intake->instance->notes,
                  "process %d has no further samples, since it ran a program that is set-uid, "
                  "set-gid or unreadable, from which the kernel takes inherited events; record "
                  "with sudo and without --inherit",
                  change->pid);
}

// A child inherits the names that its parent's code has at the fork.
static void announce_new_code(struct intake *intake, const struct task_change *change) {
  bool is_fork = change->kind == TASK_FORKED && change->pid != change->parent_pid;
  const struct process *process =
      hash_map_get(&intake->processes.processes, is_fork ? change->parent_pid : change->pid);
  struct address_space *space = process && process_may_be_wanted(process) ? process->space : NULL;
  struct perf_context *context = (struct perf_context *)intake->instance->context;
  if (space && context->on_generated_code && !is_fork &&
      (space->has_new_code || (change->kind == TASK_FORKED && space->generated_mappings)))
    context->on_generated_code(context, process);
  if (space && (is_fork ? space->generated_mappings : space->has_new_code))
    unwind_queue_add_new_code(&intake->instance->feed, space);
}

static void on_change(struct capture_sink *sink, const struct task_change *change) {
  struct intake *intake = (struct intake *)sink;
  end_loss_if_passed(intake, change->time_ns);
  if (change->kind == TASK_EXITED && change->tid == change->pid && !change->is_found_later &&
      process_table_is_loading(&intake->processes, change->pid)) {
    on_false_exit(intake, change);
  } else if (change->kind != TASK_PREEMPTED && change->kind != TASK_RESUMED) {
    process_table_apply(&intake->processes, change);
    struct process *process = hash_map_get(&intake->processes.processes, change->pid);
    sink->wanted_changes += process && (process_may_be_wanted(process) || process->space);
    if (change->kind == TASK_MAPPED_CODE)
      runtime_search_look(&intake->runtimes, process, change->mapping.start);
    if (change->kind == TASK_FORKED && change->tid == change->pid)
      runtime_search_announce(&intake->runtimes, process);
    announce_new_code(intake, change);
  } else if (change->kind == TASK_RESUMED) {
    end_wait(intake, change->tid, change->cpu, change->time_ns, &change->wait);
  } else if ((uintptr_t)hash_map_get(&intake->blocked, change->tid) == 1) {
    entries_add(&intake->instance->feed, (struct entry){ENTRY_PREEMPTED, .tid = change->tid});
  }
}

static void on_kernel_code(struct capture_sink *sink, uint64_t start, uint64_t size,
                           const char *name) {
  unwind_queue_add_kernel_code(&((struct intake *)sink)->instance->feed, start, size, name);
}

static bool on_lost_samples(struct capture_sink *sink, uint32_t cpu_number, uint64_t count) {
  struct intake *intake = (struct intake *)sink;
  struct entry *entry = entries_add(&intake->instance->feed,
                                    (struct entry){ENTRY_LOSS, .word_count = 1, .cpu = cpu_number});
  if (entry) entry->words[0] = count;
  hash_map_deinit(&intake->blocked);
  intake->has_lost_samples = true;
  return entry;
}

static void on_lost_changes(struct capture_sink *sink) {
  struct intake *intake = (struct intake *)sink;
  process_table_on_loss(&intake->processes);
  intake->changes_lost_until_ns = clock_ns(intake->config->clock);
}

static void on_death(struct capture_sink *sink) {
  struct intake *intake = (struct intake *)sink;
  uint64_t now_ns = clock_ns(intake->config->clock);
  struct thread *thread;
  HASH_MAP_EACH (thread, &intake->processes.threads)
    end_wait(intake, thread->tid, 0, now_ns, &(struct wait_ending){0});
  intake->instance->host->is_cut = true;
}

static void on_pass(struct capture_sink *sink, bool is_due) {
  struct intake *intake = (struct intake *)sink;
  if (instance_wants_mark(intake->instance)) {
    intake->capture->operations->flush(intake->capture);
    instance_mark(intake->instance, true);
  } else if (is_due) {
    unwind_queue_submit(&intake->instance->feed);
  }
}

static bool look_ahead(struct process_context *context, pid_t pid, struct address_space **space) {
  struct capture *capture = CONTAINER_OF(context, struct intake, processes.context)->capture;
  return capture->operations->look_ahead(capture, pid, space);
}

static void on_first_stall(const struct process_context *context, pid_t pid) {
  trace_notes_say(&CONTAINER_OF(context, struct intake, processes.context)->instance->notes,
                  "cannot read process %d while it holds a lock on its memory, so its stacks may "
                  "be marked or missing; if that lasts, look for a file system that it waits for",
                  pid);
}

void intake_init(struct intake *intake, struct instance *instance, struct event_config *config) {
  *intake = (struct intake){
      {on_sample, on_dropped_count, on_dropped_sample, is_unwanted, on_reading, on_change,
       on_kernel_code, on_lost_samples, on_lost_changes, on_pass, .on_death = on_death,
       read_blocked},
      instance,
      .config = &config->capture,
      .runtimes = {&instance->feed, &intake->processes.context, &intake->capture,
                   .is_wanted = !config->frames.hides_runtimes &&
                                config->capture.user_frames == PB__UNWIND_MODE__UNWIND_DWARF}};
  process_table_init(
      &intake->processes,
      (struct process_context){&config->scope, &instance->context->queue->held_files,
                               config->capture.user_frames != PB__UNWIND_MODE__UNWIND_SKIP,
                               config->is_of_new_processes, look_ahead,
                               .on_first_stall = on_first_stall});
}

void intake_deinit(struct intake *intake) {
  process_table_deinit(&intake->processes);
  runtime_search_deinit(&intake->runtimes);
  VECTOR_FREE(&intake->held);
  hash_map_deinit(&intake->blocked);
}
