#include "src/profiling/capture/ptrace/tracer/tasks.h"

#include <fcntl.h>

#include "src/base/file.h"
#include "src/profiling/capture/ptrace/tracer/hazards.h"
#include "src/profiling/capture/ptrace/tracer/task_files.h"
#include "src/profiling/capture/ptrace/tracer/waits.h"
#include "src/profiling/process/proc.h"

enum { FIRST_REUSED_PID = 300, UNSEEN_TICKS = 2 };

static struct traced_thread *add_thread(struct tracer *tracer, struct traced_process *process,
                                        pid_t tid) {
  if (hash_map_get(&tracer->threads, tid) ||
      !VECTOR_RESERVE(&process->threads, process->threads.count + 1))
    return NULL;
  struct traced_thread *thread = malloc(sizeof *thread);
  if (!thread || !hash_map_put(&tracer->threads, tid, thread)) return free(thread), NULL;
  *thread = (struct traced_thread){tid, process, -1, -1, .ran_at_ns = tracer->now_ns};
  process->is_idle = false;
  return process->threads.items[process->threads.count++] = thread;
}

static struct traced_process *add_process(struct tracer *tracer, pid_t pid, pid_t parent) {
  clockid_t clock;
  if (hash_map_get(&tracer->processes_by_pid, pid) || clock_getcpuclockid(pid, &clock) ||
      !VECTOR_RESERVE(&tracer->processes, tracer->processes.count + 1))
    return NULL;
  struct traced_process *process = malloc(sizeof *process);
  if (!process || !hash_map_put(&tracer->processes_by_pid, pid, process))
    return free(process), NULL;
  *process = (struct traced_process){pid, parent, clock, .ran_at_ns = tracer->now_ns, .memory = -1};
  return tracer->processes.items[tracer->processes.count++] = process;
}

void tasks_add_target(struct tracer *tracer, pid_t pid) {
  bool is_new = pid == tracer->command && !tracer->settings.is_beside_events;
  struct traced_process *process = hash_map_get(&tracer->processes_by_pid, pid)
                                       ?: add_process(tracer, pid, is_new ? getpid() : 0);
  if (!process) return;
  process->is_announced = !is_new;
  PROC_EACH (tid, &(struct proc){0}, pid) add_thread(tracer, process, tid);
}

// Each task takes the next free number, and /proc/loadavg ends with the last.
static pid_t read_last_pid(const struct tracer *tracer) {
  char text[128] = "";
  bool is_read = pread(tracer->last_pid_file, text, sizeof text - 1, 0) > 0;
  return is_read ? proc_parse_last_pid(text) : tracer->last_pid;
}

void tasks_init(struct tracer *tracer) {
  tracer->last_pid_file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
  // A command does not wait for us, so it may have children already. Nor do running targets.
  tracer->last_pid = tracer->command ?: tracer->settings.last_pid ?: read_last_pid(tracer);
}

void tasks_skip_past(struct tracer *tracer) {
  tracer->last_pid = read_last_pid(tracer);
  tracer->unseen_pids.count = 0;
}

// False if /proc has no such task. A command's orphans are our own children.
static bool consider(struct tracer *tracer, pid_t tid) {
  if (!file_read(&tracer->scratch, 4 * KIB, "/proc/%d/status", tid)) return false;
  pid_t pid = (pid_t)proc_parse_status(&tracer->scratch, "\nTgid:", 10);
  pid_t parent = (pid_t)proc_parse_status(&tracer->scratch, "\nPPid:", 10);
  struct traced_process *process = hash_map_get(&tracer->processes_by_pid, pid);
  struct traced_process *traced_parent = hash_map_get(&tracer->processes_by_pid, parent);
  bool is_new_process = !process && pid == tid;
  // A child may have been handed over before we came to its number.
  if (pid == tid && traced_parent) hazards_note_child(tracer, traced_parent, tid);
  if (is_new_process && tracer->settings.takes_descendants && (traced_parent || parent == getpid()))
    process = add_process(tracer, tid, parent);
  if (process && add_thread(tracer, process, tid) && process->is_announced)
    tracer_report(
        tracer,
        (struct tracer_report){REPORT_FORKED, .pid = process->pid, tid, .parent = process->pid},
        NULL);
  return true;
}

static void consider_range(struct tracer *tracer, int64_t first, int64_t last) {
  for (int64_t tid = first; tid <= last; tid++)
    if (!consider(tracer, (pid_t)tid))
      (void)VECTOR_PUSH(&tracer->unseen_pids,
                        (struct unseen_pid){(pid_t)tid, tracer->tick, tracer_clock_ns(tracer)});
}

// The newest may belong to a clone() that has lost its CPU.
static bool may_still_come(const struct tracer *tracer, const struct unseen_pid *unseen) {
  return tracer->tick < unseen->since_tick + UNSEEN_TICKS ||
         (unseen->pid == tracer->last_pid && tracer->now_ns < unseen->since_ns + 100 * NS_PER_MS);
}

static void look_for_unseen(struct tracer *tracer) {
  size_t kept = 0;
  VECTOR_EACH (unseen, &tracer->unseen_pids)
    if (!consider(tracer, unseen->pid) && may_still_come(tracer, unseen))
      tracer->unseen_pids.items[kept++] = *unseen;
  tracer->unseen_pids.count = kept;
}

// A task has its number some time before it is in /proc.
static bool may_be_starting(const struct tracer *tracer, uint64_t now_ns) {
  size_t count = tracer->unseen_pids.count;
  const struct unseen_pid *newest = count ? &tracer->unseen_pids.items[count - 1] : NULL;
  return newest && newest->pid == tracer->last_pid && now_ns < newest->since_ns + NS_PER_MS;
}

// If we lose our CPU meanwhile, the answer is out of date.
bool tasks_may_have_started(struct tracer *tracer) {
  enum { SLACK_NS = 20000 };
  uint64_t start_ns = tracer_clock_ns(tracer);
  if (may_be_starting(tracer, start_ns) || read_last_pid(tracer) != tracer->last_pid) return true;
  uint64_t taken_ns = tracer_clock_ns(tracer) - start_ns, usual_ns = tracer->last_check_ns;
  tracer->last_check_ns = taken_ns;
  return taken_ns > 2 * usual_ns + SLACK_NS;
}

void tasks_find_new(struct tracer *tracer) {
  look_for_unseen(tracer);
  int64_t first = tracer->last_pid + 1, limit = 0;
  tracer->last_pid = read_last_pid(tracer);
  if (tracer->last_pid + 1 < first && file_read_number(&limit, "/proc/sys/kernel/pid_max")) {
    consider_range(tracer, first, MIN(limit - 1, first + UINT16_MAX));
    first = MIN(FIRST_REUSED_PID, tracer->last_pid);
  }
  consider_range(tracer, MAX(first, tracer->last_pid - UINT16_MAX), tracer->last_pid);
}

static void remove_thread(struct tracer *tracer, struct traced_thread *thread) {
  struct tracer_report report = {REPORT_EXITED, .pid = thread->process->pid, thread->tid};
  waits_close(tracer, thread, tracer->interval_ns / 2);
  if (thread->process->is_announced) tracer_report(tracer, report, NULL);
  thread->process->ended_threads_ns += thread->schedule.cpu_ns;
  tracer_give_back_time(tracer, thread);
  tracer->awaited_count -= thread->stop.is_awaited;
  tracer->followed_count -= thread->stop.is_followed;
  hash_map_remove(&tracer->threads, thread->tid);
  close_at(&thread->schedule_file);
  close_at(&thread->stat_file);
  free(thread);
}

// A thread that runs an exec takes the id of the first, which may have ended long before.
static void look_for_exec_by_other_thread(struct tracer *tracer, struct traced_process *process) {
  struct proc_stat stat;
  if (!proc_unguarded_stat(process->pid, &stat) || stat.is_zombie) return;
  struct traced_thread *thread = add_thread(tracer, process, process->pid);
  if (thread) task_files_read_schedule(tracer, thread, &thread->schedule);
}

// A process stays until it is reaped, since only then does its parent have its CPU time. That is of
// no use for one that was handed over.
static bool sweep_process(struct tracer *tracer, struct traced_process *process) {
  size_t kept = 0, count = process->threads.count;
  VECTOR_EACH (thread, &process->threads) {
    if ((*thread)->has_ended) {
      remove_thread(tracer, *thread);
    } else {
      process->threads.items[kept++] = *thread;
    }
  }
  process->threads.count = kept;
  if (count && !kept && !process->is_released) look_for_exec_by_other_thread(tracer, process);
  if (process->threads.count ||
      (!process->handover && !clock_gettime(process->cpu_clock, &(struct timespec){0})))
    return true;
  if (process->handover) {
    tracer_report(tracer,
                  (struct tracer_report){REPORT_FORGOTTEN, .pid = process->pid,
                                         .handover = process->handover},
                  NULL);
  }
  hash_map_remove(&tracer->processes_by_pid, process->pid);
  hash_map_deinit(&process->mappings);
  VECTOR_FREE(&process->threads);
  close_at(&process->memory);
  free(process);
  return false;
}

void tasks_sweep(struct tracer *tracer) {
  size_t kept = 0;
  VECTOR_EACH (process, &tracer->processes)
    if ((*process)->is_idle || sweep_process(tracer, *process))
      tracer->processes.items[kept++] = *process;
  tracer->processes.count = kept;
}
