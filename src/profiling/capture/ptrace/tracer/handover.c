#include "src/profiling/capture/ptrace/tracer/handover.h"

#include <errno.h>
#include <fcntl.h>

#include "src/base/file.h"
#include "src/profiling/capture/ptrace/trace_access.h"
#include "src/profiling/capture/ptrace/tracer/hazards.h"
#include "src/profiling/capture/ptrace/tracer/tasks.h"
#include "src/profiling/capture/ptrace/tracer/unseen_time.h"
#include "src/profiling/process/proc_text.h"

// Opening its memory takes the same rights as tracing it. A program's own tracer soon goes again.
static bool is_refused(pid_t pid) {
  AUTO_CLOSE int memory = file_open(O_RDONLY, "/proc/%d/mem", pid);
  if (memory < 0 && (errno == EACCES || errno == EPERM)) return true;
  pid_t other = (pid_t)proc_unguarded_status(pid, "\nTracerPid:");
  return other && other != getpid() && !hazards_may_be_own_tracer(other);
}

// A process that is released may be handed over again before it is forgotten.
static void start_afresh(struct tracer *tracer, struct traced_thread *thread) {
  thread->owed = (struct owed_time){0};
  thread->waits = (struct wait_account){.has_had_fragile_wait = thread->waits.has_had_fragile_wait};
  thread->is_settled = thread->was_sampled = false;
  unseen_time_skip_thread(tracer, thread);
  hazards_note_children(tracer, thread);
}

void handover_take(struct tracer *tracer, pid_t pid, uint64_t number) {
  struct tracer_report report = {REPORT_REFUSED, .pid = pid, pid, .handover = number};
  struct error cause;
  if (hazards_may_be_own_tracer(pid)) return;
  if (is_refused(pid)) {
    trace_access_explain(pid, &cause);
    return tracer_report_text(tracer, report, cause.message);
  }
  if (!tracer->processes.count) tasks_skip_past(tracer);
  tasks_add_target(tracer, pid);
  struct traced_process *process = hash_map_get(&tracer->processes_by_pid, pid);
  if (!process) return;
  process->handover = number;
  process->is_released = process->is_idle = false;
  process->ran_at_ns = tracer_clock_ns(tracer);
  process->sampled_ns = clock_ns(process->cpu_clock);
  report.kind = REPORT_TAKEN;
  VECTOR_EACH (thread, &process->threads) {
    start_afresh(tracer, *thread);
    report.tid = (*thread)->tid;
    tracer_report(tracer, report, NULL);
  }
}

void handover_release(struct tracer *tracer, pid_t pid) {
  struct traced_process *process = hash_map_get(&tracer->processes_by_pid, pid);
  if (process) process->is_released = true;
}

// A stop that is on its way may cut a call, and only a thread that we know can have that mended.
void handover_forget_if_free(struct tracer *tracer, struct traced_process *process) {
  process->is_idle = false;
  if (tracer->joint_stop.pid == process->pid) return;
  VECTOR_EACH (thread, &process->threads)
    if (tracer_is_tracing(tracer, *thread)) return;
  VECTOR_EACH (thread, &process->threads) (*thread)->has_ended = true;
}
