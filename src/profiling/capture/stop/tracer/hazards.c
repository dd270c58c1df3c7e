#include "src/profiling/capture/stop/tracer/hazards.h"

#include "src/base/file.h"
#include "src/profiling/capture/stop/tracer/call_kinds.h"
#include "src/profiling/capture/stop/tracer/task_files.h"

// A program's own tracer takes hold of the threads as soon as it runs.
#define OWN_TRACER_STARTS_NS (2 * NS_PER_S)

// Such a tracer comes from a bare clone(), so that its end sends no signal.
void hazards_note_child(struct tracer *tracer, struct traced_process *parent, pid_t child) {
  struct proc_stat stat;
  if (!task_files_read_stat_of(tracer, child, &stat) || stat.exit_signal) return;
  parent->own_tracer = child;
  parent->own_tracer_found_at_ns = tracer_clock_ns(tracer);
}

static bool awaits_own_tracer(struct tracer *tracer, struct traced_process *process) {
  struct proc_stat stat;
  if (process->own_tracer &&
      (tracer_clock_ns(tracer) > process->own_tracer_found_at_ns + OWN_TRACER_STARTS_NS ||
       !task_files_read_stat_of(tracer, process->own_tracer, &stat) || stat.is_zombie))
    process->own_tracer = 0;
  return process->own_tracer;
}

// The one that is nearest to its SIGCHLD counts.
enum children { NO_CHILDREN, CHILDREN_ASLEEP, CHILDREN_RUNNING, CHILDREN_ENDING };

static enum children judge_child(struct tracer *tracer, pid_t pid) {
  const struct traced_process *known = hash_map_get(&tracer->processes_by_pid, pid);
  struct proc_stat stat;
  if (known && known->threads.count && tracer->now_ns - known->ran_at_ns > IDLE_AFTER_NS)
    return CHILDREN_ASLEEP;
  if (!task_files_read_stat_of(tracer, pid, &stat) || stat.is_zombie) return NO_CHILDREN;
  return stat.is_ending ? CHILDREN_ENDING : stat.is_running ? CHILDREN_RUNNING : CHILDREN_ASLEEP;
}

static enum children judge_children(struct tracer *tracer, const struct traced_thread *thread) {
  AUTO_BUFFER struct buffer list = {0};
  enum children nearest = NO_CHILDREN;
  if (!file_read(&list, MIB, "/proc/%d/task/%d/children", thread->process->pid, thread->tid))
    return nearest;
  char *next = (char *)list.data;
  for (pid_t child; (child = (pid_t)strtol(next, &next, 10));) {
    enum children state = judge_child(tracer, child);
    nearest = MAX(nearest, state);
  }
  return nearest;
}

static bool may_cut_other_thread(struct tracer *tracer, const struct traced_thread *thread) {
  VECTOR_EACH (other, &thread->process->threads) {
    if (*other == thread || !file_read(&tracer->scratch, KIB, "/proc/%d/syscall", (*other)->tid))
      continue;
    if (call_kinds_is_fragile_wait(strtol((const char *)tracer->scratch.data, NULL, 10)))
      return true;
  }
  return false;
}

// A thread on another CPU is held for less time than a child's exit takes. One whose CPU we have
// taken may have to wait for others before it can stop.
bool hazards_allow_stop(struct tracer *tracer, struct traced_thread *thread, enum meeting meeting,
                        bool is_overdue) {
  if (awaits_own_tracer(tracer, thread->process)) return false;
  enum children children =
      thread->process->threads.count > 1 ? judge_children(tracer, thread) : NO_CHILDREN;
  thread->has_children = children != NO_CHILDREN;
  if (!thread->has_children) return true;
  if (meeting == MET_FROM_AFAR) return children != CHILDREN_ENDING;
  return is_overdue && (children == CHILDREN_ASLEEP || !may_cut_other_thread(tracer, thread));
}
