#include "src/profiling/capture/ptrace/tracer/wait_sampling.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "src/base/file.h"
#include "src/profiling/capture/ptrace/tracer/call_kinds.h"
#include "src/profiling/capture/ptrace/tracer/copying.h"
#include "src/profiling/capture/ptrace/tracer/programs.h"
#include "src/profiling/capture/ptrace/tracer/waits.h"
#include "src/profiling/capture/ptrace/tracer/weights.h"

static void report_wait(struct tracer *tracer, struct traced_thread *thread,
                        struct reported_sample sample) {
  sample.begins_wait = sample.is_in_call = true;
  sample.earlier_wait_ns = waits_find_earlier_ns(tracer, thread);
  copying_report(tracer, thread, sample);
}

static void report_ended_wait(struct tracer *tracer, struct traced_thread *thread,
                              struct reported_sample sample) {
  report_wait(tracer, thread, sample);
  waits_open(tracer, thread);
  waits_close(tracer, thread, 0);
}

static enum wait_descriptor read_descriptor(const struct traced_thread *thread,
                                            struct wait_facts facts) {
  int fd = (int)facts.argument;
  if (facts.call == WAIT_IN_POLL_OF_ONE
          ? pread(thread->process->memory, &fd, sizeof fd, (off_t)facts.argument) != sizeof fd
          : facts.call != WAIT_IN_TRANSFER)
    return WAIT_ON_UNKNOWN;
  char path[64], link[16] = "";
  snprintf(path, sizeof path, "/proc/%d/fd/%d", thread->tid, fd);
  return wait_descriptor_of_link(readlink(path, link, sizeof link - 1) > 0 ? link : NULL);
}

// False if the thread is not blocked. A negative file has left errno set.
static bool read_place(struct traced_thread *thread, int file, const struct proc_stat *stat,
                       struct reported_sample *sample) {
  char text[256] = "";
  struct proc_blocked_call call;
  if (file < 0 || pread(file, text, sizeof text - 1, 0) < 0) {
    if ((errno == EPERM || errno == EACCES) && !stat->is_running)
      sample->why_no_stack = STACK_REFUSED;
    return sample->why_no_stack == STACK_REFUSED;
  }
  if (!proc_parse_blocked_call(text, &call)) return false;
  thread->waits.has_had_fragile_wait |= call_kinds_is_fragile_wait(call.number);
  registers_set(&sample->registers, REGISTER_SP, call.sp);
  registers_set(&sample->registers, REGISTER_PC, call.pc);
  sample->is_32_bit = call.sp <= UINT32_MAX;
  if (!sample->is_32_bit) sample->wait = wait_facts_of_call(call.number, call.arguments);
  sample->wait.descriptor = read_descriptor(thread, sample->wait);
  sample->wait.is_interruptible = stat->is_interruptible;
  return true;
}

// If the thread runs meanwhile, the copy may mix two moments. That favours long waits, so all that
// is slow comes before it.
bool wait_sampling_try(struct tracer *tracer, struct traced_thread *thread,
                       const struct proc_stat *stat) {
  struct reported_sample sample = {.cpu = stat->cpu};
  if (!programs_follow(tracer, thread, stat, MAPPINGS_DURING_STOP) || tracer_is_full(tracer))
    return false;
  AUTO_CLOSE int file = file_open(O_RDONLY, "/proc/%d/syscall", thread->tid);
  if (file >= 0) weights_read_time(tracer, thread);
  if (!read_place(thread, file, stat, &sample)) return false;
  if (waits_are_too_brief(tracer, thread)) {
    report_ended_wait(tracer, thread,
                      (struct reported_sample){stat->cpu, .why_no_stack = STACK_MISSED});
    return false;
  }
  size_t offset = tracer->reports.size;
  report_wait(tracer, thread, sample);
  if (!sample.why_no_stack && (weights_read_time(tracer, thread) || thread->has_ended)) {
    thread->waits.failed_copies++;
    copying_undo(tracer, offset);
    return false;
  }
  waits_open(tracer, thread);
  thread->waits.was_seen_blocked = true;
  return true;
}

// If it was woken in vain, a stop would start the time-out of a fragile wait anew.
bool wait_sampling_wants_stop(const struct tracer *tracer, const struct traced_thread *thread) {
  const struct wait_account *account = &thread->waits;
  if (thread->run_state.is_on_cpu || tracer->settings.takes_one_sample) return false;
  if (account->was_waiting || account->has_slept)
    return account->was_seen_blocked && !account->has_had_fragile_wait;
  return true;
}

// With no samples of running threads, these stand for all the time in the queue.
static uint64_t take_queued_ns(const struct tracer *tracer, struct traced_thread *thread) {
  int64_t owed_ns = tracer->settings.takes_running ? 0 : MAX(thread->owed.queued_ns, 0);
  thread->owed.queued_ns -= owed_ns;
  return waits_take_last_delay_ns(thread) + owed_ns;
}

// Only now can we tell whether it was woken or preempted.
void wait_sampling_take_queued(struct tracer *tracer, struct traced_thread *thread,
                               const struct machine *machine, struct reported_sample sample) {
  struct system_call call;
  bool has_call = sample.is_in_call && machine_find_call(thread->tid, machine, &call);
  bool was_woken = sample.is_in_call &&
                   (thread->waits.was_waiting ||
                    (thread->waits.has_slept && has_call && call_kinds_is_wait(call.number)));
  if (tracer_is_full(tracer)) return;
  if (was_woken) {
    if (has_call && call.number >= 0) sample.wait = wait_facts_of_call(call.number, call.arguments);
    sample.wait.descriptor = read_descriptor(thread, sample.wait);
    report_ended_wait(tracer, thread, sample);
  } else {
    sample.queued_ns = take_queued_ns(tracer, thread);
    if (sample.queued_ns) copying_report(tracer, thread, sample);
  }
  thread->waits.was_waiting = was_woken;  // It needs a CPU once more before it can go on.
}
