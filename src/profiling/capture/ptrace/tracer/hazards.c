#include "src/profiling/capture/ptrace/tracer/hazards.h"

#include "src/base/file.h"
#include "src/profiling/capture/ptrace/tracer/call_kinds.h"
#include "src/profiling/capture/ptrace/tracer/stops.h"
#include "src/profiling/capture/ptrace/tracer/task_files.h"
#include "src/profiling/capture/ptrace/tracer/thread_status.h"

// A program's own tracer takes hold of the threads as soon as it runs.
#define OWN_TRACER_STARTS_NS (2 * NS_PER_S)
#define SEARCH_EVERY_NS (20 * NS_PER_MS)
// These four are of the thread's CPU time, since its children mostly end while it runs.
#define FIRST_EXPOSURE_NS (20 * NS_PER_MS)
#define LONGEST_EXPOSURE_NS NS_PER_S
#define LONGEST_REST_NS (500 * NS_PER_MS)
enum { RESTS_PER_HOLD = 3000 };
#define SLOW_EXIT_BYTES (8 * MIB)
#define YOUNG_FORK_NS NS_PER_S
enum { MAX_WATCHED_CHILDREN = 16 };

// Such a tracer comes from a bare clone(), so that its end sends no signal.
bool hazards_may_be_own_tracer(pid_t pid) {
  struct proc_stat stat;
  return proc_unguarded_stat(pid, &stat) && !stat.exit_signal;
}

void hazards_note_child(struct tracer *tracer, struct traced_process *parent, pid_t child) {
  if (!hazards_may_be_own_tracer(child)) return;
  parent->own_tracer = child;
  parent->own_tracer_found_at_ns = tracer_clock_ns(tracer);
}

static bool read_children(const struct traced_thread *thread, struct buffer *list) {
  return file_read(list, MIB, "/proc/%d/task/%d/children", thread->process->pid, thread->tid) &&
         list->size;
}

void hazards_note_children(struct tracer *tracer, struct traced_thread *thread) {
  AUTO_BUFFER struct buffer list = {0};
  if (!read_children(thread, &list)) return;
  char *next = (char *)list.data;
  for (pid_t child; (child = (pid_t)strtol(next, &next, 10));)
    hazards_note_child(tracer, thread->process, child);
}

static bool awaits_own_tracer(struct tracer *tracer, struct traced_process *process) {
  struct proc_stat stat;
  if (process->own_tracer &&
      (tracer_clock_ns(tracer) > process->own_tracer_found_at_ns + OWN_TRACER_STARTS_NS ||
       !proc_unguarded_stat(process->own_tracer, &stat) || stat.is_zombie))
    process->own_tracer = 0;
  return process->own_tracer;
}

// A brief child now and then costs few stops.
static void expose(struct traced_thread *thread) {
  if (thread->schedule.cpu_ns > thread->exposed_until_cpu_ns + 2 * LONGEST_EXPOSURE_NS)
    thread->exposure_ns = 0;
  thread->exposure_ns = MIN(2 * thread->exposure_ns, LONGEST_EXPOSURE_NS) ?: FIRST_EXPOSURE_NS;
  thread->exposed_until_cpu_ns = thread->schedule.cpu_ns + thread->exposure_ns;
}

// Negative unless the thread is blocked in a call.
static int64_t read_call_number(pid_t tid) {
  struct proc_blocked_call call;
  return proc_unguarded_blocked_call(tid, &call) ? call.number : -1;
}

// False if the stop must wait. A main thread whose wait a stop would disturb is no companion, and
// the sampled thread then counts as exposed.
static bool mark_companions(struct tracer *tracer, struct traced_thread *sampled) {
  if (tracer->joint_stop.pid) return false;
  VECTOR_EACH (each, &sampled->process->threads) {
    struct traced_thread *thread = *each;
    struct proc_stat stat;
    if (thread->stop.is_awaited) return false;
    thread->stop.is_companion = thread != sampled && !stops_find_known_registers(tracer, thread) &&
                                task_files_read_stat(tracer, thread, &stat) && !stat.is_ending;
    if (!thread->stop.is_companion || stat.is_running) continue;
    bool is_main = thread->tid == thread->process->pid;
    int64_t call = is_main ? read_call_number(thread->tid) : -1;
    thread->stop.is_companion =
        is_main && (call < 0 || (call_kinds_keeps_time_out(call) &&
                                 !thread_status_read(thread->tid).is_sandboxed));
    if (is_main && !thread->stop.is_companion) expose(sampled);
  }
  return true;
}

static bool has_fragile_wait(struct tracer *tracer, struct traced_process *process) {
  if (process->has_had_fragile_wait || tracer->now_ns < process->searched_at_ns + SEARCH_EVERY_NS)
    return process->has_had_fragile_wait;
  process->searched_at_ns = tracer->now_ns;
  VECTOR_EACH (thread, &process->threads)
    process->has_had_fragile_wait |= call_kinds_is_fragile_wait(read_call_number((*thread)->tid));
  return process->has_had_fragile_wait;
}

// A process that has long been idle is not in its exit.
static bool is_long_idle(const struct tracer *tracer, pid_t pid) {
  const struct traced_process *known = hash_map_get(&tracer->processes_by_pid, pid);
  return known && tracer->now_ns - known->ran_at_ns > IDLE_AFTER_NS;
}

// Whether it takes longer to give back its memory than we hold a thread. A young fork's is still
// its parent's.
static bool exits_slowly(const struct proc_stat *stat) {
  return stat->resident_bytes >= SLOW_EXIT_BYTES &&
         !(stat->is_fork && stat->age_ns < YOUNG_FORK_NS);
}

// Returns whether one of them is about to send its signal. The end of a large one shows in time.
static bool look_at_children(struct tracer *tracer, struct traced_thread *thread) {
  AUTO_BUFFER struct buffer list = {0};
  if (!read_children(thread, &list) || !has_fragile_wait(tracer, thread->process)) return false;
  bool may_end_unseen = false, is_ending = false;
  char *next = (char *)list.data;
  size_t count = 0;
  for (pid_t child; !is_ending && (child = (pid_t)strtol(next, &next, 10));) {
    struct proc_stat stat;
    may_end_unseen |= ++count > MAX_WATCHED_CHILDREN;
    if ((may_end_unseen && is_long_idle(tracer, child)) || !proc_unguarded_stat(child, &stat))
      continue;
    bool has_signaled = stat.is_zombie && stat.thread_count <= 1;
    is_ending = stat.is_ending && !stat.is_zombie;
    may_end_unseen |= !has_signaled && !exits_slowly(&stat);
  }
  if (may_end_unseen) expose(thread);
  return is_ending;
}

bool hazards_is_exposed(const struct traced_thread *thread) {
  return thread->schedule.cpu_ns < thread->exposed_until_cpu_ns;
}

// The rests go on between two children. Otherwise the code that runs then would get all the time.
bool hazards_is_resting(const struct traced_thread *thread) {
  const struct stop_state *stop = &thread->stop;
  return hazards_is_exposed(thread) &&
         thread->schedule.cpu_ns < stop->schedule_when_asked.cpu_ns +
                                       MIN(RESTS_PER_HOLD * stop->held_ns, LONGEST_REST_NS);
}

// A thread whose CPU we have taken may have to wait for others before it can stop.
bool hazards_allow_stop(struct tracer *tracer, struct traced_thread *thread, enum meeting meeting) {
  if (awaits_own_tracer(tracer, thread->process) ||
      (thread->process->threads.count > 1 && look_at_children(tracer, thread)) ||
      (stops_are_joint(thread->process) && !mark_companions(tracer, thread)))
    return false;
  return !hazards_is_exposed(thread) || meeting == MET_ON_OTHER_CPU ||
         tracer->settings.takes_one_sample ||
         (meeting != MET_IN_QUEUE && CPU_COUNT(&tracer->visits.allowed_cpus) == 1);
}
