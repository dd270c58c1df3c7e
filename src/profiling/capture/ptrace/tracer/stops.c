#include "src/profiling/capture/ptrace/tracer/stops.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "src/profiling/capture/ptrace/tracer/call_kinds.h"
#include "src/profiling/capture/ptrace/tracer/cut_call.h"
#include "src/profiling/capture/ptrace/tracer/second_exec.h"
#include "src/profiling/capture/ptrace/tracer/task_files.h"
#include "src/profiling/capture/ptrace/tracer/thread_status.h"

// A thread on another CPU stops within this time. Sleeping for it would keep it waiting for longer.
#define SPIN_NS UINT64_C(60000)
// A thread may sleep in a call that no signal ends, and that waits for one of those we hold.
#define JOINT_STOP_PATIENCE_NS (20 * NS_PER_MS)
enum { MAX_EVENTS = 4096, CALL_STOP = SIGTRAP | 0x80, FIRST_SPARED_PERIODS = 4 };

static stop_listener *on_stopped;
static void (*find_new_tasks)(struct tracer *tracer);

// The handler of SIGCHLD fills these too. It runs only inside our waits.
static struct {
  pid_t tid;
  int status;
} events[MAX_EVENTS];
static volatile size_t event_count;
static volatile bool has_no_children;

static void collect(int signal UNUSED) {
  int old_errno = errno;
  pid_t tid = 1;
  while (event_count < MAX_EVENTS &&
         (tid = waitpid(-1, &events[event_count].status, WNOHANG | __WALL)) > 0)
    events[event_count++].tid = tid;
  has_no_children = tid < 0;
  errno = old_errno;
}

void stops_init(stop_listener *listener, void (*find_new)(struct tracer *tracer)) {
  find_new_tasks = find_new;
  on_stopped = listener;
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = collect}, NULL);
}

// The call waits for an exec of that process, and an exec waits until we have reaped the threads
// that it has killed while we traced them.
static bool seize(const struct tracer *tracer, pid_t tid) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  bool traces_others = tracer->awaited_count || tracer->followed_count || tracer->joint_stop.pid ||
                       stops_is_mending(tracer);
  if (traces_others) sigprocmask(SIG_UNBLOCK, &child, NULL);
  bool is_seized = !ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) &&
                   !ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  if (traces_others) sigprocmask(SIG_BLOCK, &child, NULL);
  return is_seized;
}

static void set_awaited(struct tracer *tracer, struct traced_thread *thread, bool is_awaited) {
  tracer->awaited_count += is_awaited - thread->stop.is_awaited;
  thread->stop.is_awaited = is_awaited;
}

static void set_followed(struct tracer *tracer, struct traced_thread *thread, bool is_followed) {
  tracer->followed_count += is_followed - thread->stop.is_followed;
  thread->stop.is_followed = is_followed;
  thread->stop.is_inside_call = false;
}

static void begin_joint_stop(struct tracer *tracer, const struct traced_process *process) {
  tracer->joint_stop.pid = process->pid;
  tracer->joint_stop.began_at_ns = tracer_clock_ns(tracer);
}

// Returns whether the process has started a tracer since our last look. That one is then held too.
static bool catch_own_tracer(struct tracer *tracer, const struct traced_process *process) {
  find_new_tasks(tracer);
  if (!process->own_tracer) return false;
  if (!tracer->joint_stop.pid) begin_joint_stop(tracer, process);
  if (tracer->joint_stop.pid == process->pid && seize(tracer, process->own_tracer))
    tracer->joint_stop.own_tracer = process->own_tracer;
  return true;
}

// The main thread is the first, since it could start the check meanwhile. Returns whether we have
// the sampled one.
static bool seize_with_companions(struct tracer *tracer, const struct traced_thread *sampled) {
  const struct traced_process *process = sampled->process;
  int failure = EAGAIN;
  if (stops_are_joint(process)) begin_joint_stop(tracer, process);
  for (size_t i = 0; i < process->threads.count; i++) {
    struct traced_thread *thread = process->threads.items[i];
    if (thread != sampled && !thread->stop.is_companion) continue;
    bool is_seized = seize(tracer, thread->tid);
    if (thread == sampled) failure = is_seized ? 0 : errno;
    if (is_seized) set_awaited(tracer, thread, true);
    thread->stop.meeting = NOT_MET;
    if (catch_own_tracer(tracer, process)) break;
  }
  errno = failure;
  return !failure;
}

// The main thread is the last to go, since the check mostly comes at its exit.
static void end_joint_stop_if_due(struct tracer *tracer) {
  struct joint_stop *joint = &tracer->joint_stop;
  const struct traced_process *process = hash_map_get(&tracer->processes_by_pid, joint->pid);
  bool is_overdue = tracer_clock_ns(tracer) > joint->began_at_ns + JOINT_STOP_PATIENCE_NS;
  for (size_t i = 0; process && i < process->threads.count; i++) {
    struct traced_thread *thread = process->threads.items[i];
    struct proc_stat stat;
    if (thread->stop.is_awaited &&
        (!is_overdue || (task_files_read_stat(tracer, thread, &stat) && stat.is_running)))
      return;
  }
  VECTOR_EACH (tid, &joint->held)
    if (*tid != joint->pid && *tid != joint->own_tracer) ptrace(PTRACE_DETACH, *tid, 0, 0);
  VECTOR_EACH (tid, &joint->held)
    if (*tid == joint->pid) ptrace(PTRACE_DETACH, *tid, 0, 0);
  VECTOR_EACH (tid, &joint->held)
    if (*tid == joint->own_tracer) ptrace(PTRACE_DETACH, *tid, 0, 0);
  joint->held.count = joint->pid = joint->own_tracer = 0;
}

bool stops_request(struct tracer *tracer, struct traced_thread *thread, enum meeting meeting) {
  if (!(thread->process->may_check_for_leaks ? seize_with_companions(tracer, thread)
                                             : seize(tracer, thread->tid)))
    return false;
  set_awaited(tracer, thread, true);
  thread->stop.meeting = meeting;
  thread->stop.asked_at_ns = tracer_clock_ns(tracer);
  thread->stop.schedule_when_asked = thread->schedule;
  while (meeting == MET_ON_OTHER_CPU && stops_serve(tracer) && thread->stop.is_awaited &&
         tracer_clock_ns(tracer) < thread->stop.asked_at_ns + SPIN_NS)
    continue;
  return true;
}

const struct machine *stops_find_known_registers(const struct tracer *tracer,
                                                 const struct traced_thread *thread) {
  const struct cut_call *cut = hash_map_get(&tracer->cut_calls, thread->tid);
  return cut ? &cut->original : thread->stop.is_followed ? &thread->stop.followed : NULL;
}

// A stop of a thread. The thread is null if we have forgotten it, or if it has run an exec and come
// back under its process's id.
struct event {
  struct stopped_thread stopped;
  struct traced_thread *thread;
  int status;
};

static bool is_group_stop(const struct event *event) {
  return event->status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(event->status) != SIGTRAP;
}

// For a call that has lost its work, and that we cannot follow to its end. We leave the thread
// alone for twice as long as the last time, so that the call gets through however long it takes.
static int spare(const struct tracer *tracer, struct traced_thread *thread) {
  struct stop_state *stop = &thread->stop;
  stop->spared_ns = MAX(2 * stop->spared_ns, FIRST_SPARED_PERIODS * tracer->settings.period_ns);
  stop->spared_until_cpu_ns = thread->schedule.cpu_ns + stop->spared_ns;
  return PTRACE_DETACH;
}

// Each function that takes a stop returns the request by which the thread is to go on.
static int follow_or_let_go(struct tracer *tracer, const struct event *event) {
  struct traced_thread *thread = event->thread;
  struct system_call call;
  if (!thread || is_group_stop(event) ||
      thread->schedule.cpu_ns < thread->stop.spared_until_cpu_ns ||
      !machine_read(thread->tid, &thread->stop.followed) ||
      !machine_find_next_call(&thread->stop.followed, thread->process->memory, &call) ||
      !call_kinds_may_lose_work(thread->tid, &call))
    return PTRACE_DETACH;
  if (event->stopped.signal) return spare(tracer, thread);
  set_followed(tracer, thread, true);
  return PTRACE_SYSCALL;
}

// While we trace a thread, even a signal that it ignores stops it or cuts its call. We mend such a
// call at one more stop.
static int take_followed_stop(struct tracer *tracer, const struct event *event) {
  struct traced_thread *thread = event->thread;
  struct stop_state *stop = &thread->stop;
  struct machine machine;
  bool is_at_call = WSTOPSIG(event->status) == CALL_STOP;
  if (is_at_call && !stop->is_inside_call) {
    stop->is_inside_call = true;
    return PTRACE_SYSCALL;
  }
  set_followed(tracer, thread, false);
  if (!is_at_call || !machine_read(thread->tid, &machine)) return spare(tracer, thread);
  struct thread_status status =
      machine_result(&machine) < 0 ? thread_status_read(thread->tid) : (struct thread_status){0};
  bool is_cut_by_us = status.pending && !(status.pending & status.cutting);
  if (!is_cut_by_us) {
    stop->spared_ns = 0;
    return PTRACE_DETACH;
  }
  spare(tracer, thread);
  stop->meeting = NOT_MET;
  set_awaited(tracer, thread, true);
  ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
  return PTRACE_CONT;
}

// From our request on, the thread has waited for us whenever it has not had or wanted a CPU.
static void count_held_time(const struct tracer *tracer, struct traced_thread *thread) {
  const struct schedule *now = &thread->schedule, *then = &thread->stop.schedule_when_asked;
  uint64_t whole_ns = tracer_clock_ns(tracer) - thread->stop.asked_at_ns;
  uint64_t own_ns = now->cpu_ns - then->cpu_ns + now->queued_ns - then->queued_ns;
  if (!thread->stop.meeting) return;
  thread->stop.held_ns = whole_ns;
  thread->waits.held_ns += whole_ns - MIN(own_ns, whole_ns);
}

static int take_first_stop(struct tracer *tracer, struct event *event) {
  struct traced_thread *thread = event->thread;
  struct machine machine;
  struct system_call call;
  set_awaited(tracer, thread, false);
  if (!machine_read(thread->tid, &machine)) return PTRACE_DETACH;
  bool is_after_call = machine_is_after_call(&machine, thread->process->memory);
  bool is_in_call =
      is_after_call || machine_find_next_call(&machine, thread->process->memory, &call);
  on_stopped(tracer, thread, &machine, is_in_call);
  count_held_time(tracer, thread);
  if (!is_in_call || is_group_stop(event) || event->status >> 16 == PTRACE_EVENT_EXEC)
    return PTRACE_DETACH;
  event->stopped.memory = thread->process->memory;  // The listener may have found an exec.
  // With its place kept beforehand, a call that is being finished cannot be forgotten.
  struct cut_call *cut = is_after_call && hash_map_put(&tracer->cut_calls, thread->tid, tracer)
                             ? cut_call_mend(&event->stopped, &machine)
                             : NULL;
  if (cut && hash_map_put(&tracer->cut_calls, thread->tid, cut)) return PTRACE_SYSCALL;
  hash_map_remove(&tracer->cut_calls, thread->tid);
  return follow_or_let_go(tracer, event);
}

static int take_cut_stop(struct tracer *tracer, const struct event *event, struct cut_call *cut) {
  if (cut_call_go_on(cut, &event->stopped, event->status)) return PTRACE_SYSCALL;
  cut_call_destroy(hash_map_remove(&tracer->cut_calls, event->stopped.tid));
  return follow_or_let_go(tracer, event);
}

// Whatever we were doing with the thread that had this id, it has gone.
static void forget(struct tracer *tracer, pid_t tid, struct traced_thread *thread) {
  cut_call_destroy(hash_map_remove(&tracer->cut_calls, tid));
  free(hash_map_remove(&tracer->second_execs, tid));
  if (thread) set_awaited(tracer, thread, false);
  if (thread) set_followed(tracer, thread, false);
}

static int take_exec_stop(struct tracer *tracer, struct event *event) {
  pid_t pid = event->stopped.tid;
  if (event->thread && event->thread->stop.is_awaited) take_first_stop(tracer, event);
  forget(tracer, pid, event->thread);
  struct second_exec *exec = second_exec_begin(pid);
  if (exec && hash_map_put(&tracer->second_execs, pid, exec)) return PTRACE_SYSCALL;
  free(exec);
  return PTRACE_DETACH;
}

static int take_stop(struct tracer *tracer, struct event *event) {
  pid_t tid = event->stopped.tid;
  struct second_exec *exec = hash_map_get(&tracer->second_execs, tid);
  struct cut_call *cut = hash_map_get(&tracer->cut_calls, tid);
  if (event->status >> 16 == PTRACE_EVENT_EXEC) return take_exec_stop(tracer, event);
  if (exec && second_exec_go_on(exec, tid, event->status)) return PTRACE_SYSCALL;
  if (exec) free(hash_map_remove(&tracer->second_execs, tid));
  if (exec) return PTRACE_DETACH;
  if (cut) return take_cut_stop(tracer, event, cut);
  if (event->thread && event->thread->stop.is_followed) return take_followed_stop(tracer, event);
  if (event->thread && event->thread->stop.is_awaited) return take_first_stop(tracer, event);
  return PTRACE_DETACH;
}

static void take_event(struct tracer *tracer, pid_t tid, int status) {
  struct traced_thread *thread = hash_map_get(&tracer->threads, tid);
  if (!WIFSTOPPED(status)) {
    forget(tracer, tid, thread);
    // A descendant may get the command's pid.
    if (tid == tracer->command && *tracer->command_status < 0) *tracer->command_status = status;
    return;
  }
  long signal = status >> 16 || WSTOPSIG(status) == CALL_STOP ? 0 : WSTOPSIG(status);
  struct machine unused;
  struct event event = {{tid, thread ? thread->process->memory : -1, (int)signal,
                         thread ? &thread->stop.last_given_up : &unused},
                        thread,
                        status};
  if (thread) thread->waits.stops++;
  int request = take_stop(tracer, &event);
  struct joint_stop *joint = &tracer->joint_stop;
  bool is_joint = (thread && thread->process->pid == joint->pid) || tid == joint->own_tracer;
  if (request == PTRACE_DETACH && !signal && is_joint && VECTOR_PUSH(&joint->held, tid)) return;
  // A thread that has just been killed stays ours until it has ended.
  if (ptrace(request, tid, 0, signal) && thread) set_awaited(tracer, thread, true);
  // The stop at a call's entry clears a pending interruption, so a call that must end needs
  // another.
  const struct cut_call *cut = hash_map_get(&tracer->cut_calls, tid);
  if (cut && cut_call_is_ending(cut)) ptrace(PTRACE_INTERRUPT, tid, 0, 0);
}

bool stops_serve(struct tracer *tracer) {
  do {
    for (size_t i = 0; i < event_count; i++) take_event(tracer, events[i].tid, events[i].status);
    event_count = 0;
    collect(0);
  } while (event_count);
  if (tracer->joint_stop.pid) end_joint_stop_if_due(tracer);
  return !has_no_children;
}

void stops_end_cut_calls(struct tracer *tracer) {
  for (size_t i = 0; i < tracer->cut_calls.capacity; i++) {
    struct cut_call *cut = tracer->cut_calls.slots[i].value;
    if (!cut) continue;
    cut->must_end = true;
    if (cut_call_is_ending(cut))
      ptrace(PTRACE_INTERRUPT, (pid_t)tracer->cut_calls.slots[i].key, 0, 0);
  }
}
