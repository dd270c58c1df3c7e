#include "src/profiling/capture/stop/tracer/tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/text.h"

enum { SPARE_DESCRIPTORS = 256, FIRST_REUSED_PID = 300 };

// Reading a file that is open costs a third of opening it.
static bool read_file(struct tracer *tracer, int *fd, const struct traced_thread *thread,
                      const char *name, char *text, size_t room) {
  if (*fd < 0) {
    snprintf(text, room, "/proc/%d/task/%d/%s", thread->process->pid, thread->tid, name);
    *fd = open(text, O_RDONLY | O_CLOEXEC);
  }
  ssize_t bytes = pread(*fd, text, room - 1, 0);
  if (*fd > tracer->highest_kept_fd) close_at(fd);
  text[MAX(bytes, 0)] = '\0';
  return bytes > 0;
}

bool tasks_read_schedule(struct tracer *tracer, struct traced_thread *thread,
                         struct schedule *schedule) {
  char text[96], *next = text;
  thread->has_ended |=
      !read_file(tracer, &thread->schedule_file, thread, "schedstat", text, sizeof text);
  schedule->cpu_ns = strtoull(next, &next, 10);
  schedule->queued_ns = strtoull(next, &next, 10);
  schedule->turns = strtoull(next, &next, 10);
  return !thread->has_ended;
}

bool tasks_read_stat(struct tracer *tracer, struct traced_thread *thread, struct proc_stat *stat) {
  char text[1536];
  thread->has_ended |= !read_file(tracer, &thread->stat_file, thread, "stat", text, sizeof text) ||
                       !proc_parse_stat(text, stat) || stat->is_zombie;
  if (thread->tid != thread->process->pid)
    stat->is_fork = thread->process->is_fork;  // Any thread has that mark.
  return !thread->has_ended;
}

// A thread that is on a CPU has had one more turn there than it has ended.
bool tasks_is_just_woken(struct tracer *tracer, struct traced_thread *thread) {
  struct buffer *text = &tracer->scratch;
  struct schedule now;
  uint32_t sleeps = 0, preemptions = 0;
  if (!file_read(text, MIB, "/proc/%d/status", thread->tid) ||
      !tasks_read_schedule(tracer, thread, &now))
    return false;
  proc_parse_status_number((const char *)text->data, "\nvoluntary_ctxt_switches:", 0, &sleeps);
  proc_parse_status_number((const char *)text->data, "\nnonvoluntary_ctxt_switches:", 0,
                           &preemptions);
  if (sleeps != thread->sleeps) thread->may_be_preempted = false;
  if (preemptions != thread->preemptions) thread->may_be_preempted = true;
  thread->sleeps = sleeps;
  thread->preemptions = preemptions;
  return (uint32_t)now.turns == sleeps + preemptions && !thread->may_be_preempted;
}

static struct traced_thread *add_thread(struct tracer *tracer, struct traced_process *process,
                                        pid_t tid) {
  if (hash_map_get(&tracer->threads, tid) ||
      !VECTOR_RESERVE(&process->threads, process->threads.count + 1))
    return NULL;
  struct traced_thread *thread = malloc(sizeof *thread);
  if (!thread || !hash_map_put(&tracer->threads, tid, thread)) return free(thread), NULL;
  *thread = (struct traced_thread){tid, process, -1, -1, .ran_at_ns = tracer->now_ns};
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
  *process = (struct traced_process){pid, parent, clock, .memory = -1};
  return tracer->processes.items[tracer->processes.count++] = process;
}

void tasks_add_target(struct tracer *tracer, pid_t pid) {
  bool is_new = pid == tracer->command;
  struct traced_process *process = add_process(tracer, pid, is_new ? getpid() : 0);
  DIR *folder = process ? opendir(buffer_format(&tracer->scratch, "/proc/%d/task", pid)) : NULL;
  if (!folder) return;
  process->is_announced = !is_new;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    uint64_t tid;
    struct traced_thread *thread =
        text_to_number(entry->d_name, &tid) ? add_thread(tracer, process, (pid_t)tid) : NULL;
    if (thread) tasks_read_schedule(tracer, thread, &thread->schedule);
  }
  closedir(folder);
}

// Each task takes the next free number, and /proc/loadavg ends with the last.
static pid_t read_last_pid(const struct tracer *tracer) {
  char text[128] = "";
  const char *last =
      pread(tracer->last_pid_file, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
  return last ? (pid_t)strtol(last, NULL, 10) : tracer->last_pid;
}

void tasks_init(struct tracer *tracer) {
  struct rlimit files = {0};
  file_lift_descriptor_limit();
  getrlimit(RLIMIT_NOFILE, &files);
  tracer->highest_kept_fd = (int)MIN(files.rlim_cur, INT32_MAX) - SPARE_DESCRIPTORS;
  tracer->last_pid_file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
  // A command does not wait for us, so it may have children already.
  tracer->last_pid = tracer->command ?: read_last_pid(tracer);
}

// False if /proc has no such task. A command's orphans are our own children.
static bool consider(struct tracer *tracer, pid_t tid) {
  uint32_t pid = 0, parent = 0;
  if (!file_read(&tracer->scratch, 4 * KIB, "/proc/%d/status", tid)) return false;
  proc_parse_status_number((const char *)tracer->scratch.data, "\nTgid:", 0, &pid);
  proc_parse_status_number((const char *)tracer->scratch.data, "\nPPid:", 0, &parent);
  struct traced_process *process = hash_map_get(&tracer->processes_by_pid, pid);
  bool is_descendant = hash_map_get(&tracer->processes_by_pid, parent) || (pid_t)parent == getpid();
  if (!process && (pid_t)pid == tid && tracer->settings.takes_descendants && is_descendant)
    process = add_process(tracer, tid, (pid_t)parent);
  if (process && add_thread(tracer, process, tid) && process->is_announced)
    tracer_report(
        tracer,
        (struct tracer_report){REPORT_FORKED, .pid = process->pid, tid, .parent = process->pid},
        NULL);
  return true;
}

static void consider_range(struct tracer *tracer, int64_t first, int64_t last) {
  for (int64_t tid = first; tid <= last; tid++)
    if (!consider(tracer, (pid_t)tid)) (void)VECTOR_PUSH(&tracer->unseen_pids, (pid_t)tid);
}

void tasks_find_new(struct tracer *tracer) {
  VECTOR_EACH (tid, &tracer->unseen_pids) consider(tracer, *tid);
  tracer->unseen_pids.count = 0;
  int64_t first = tracer->last_pid + 1, limit = 0;
  tracer->last_pid = read_last_pid(tracer);
  if (tracer->last_pid + 1 < first && file_read_number(&limit, "/proc/sys/kernel/pid_max")) {
    consider_range(tracer, first, MIN(limit - 1, first + UINT16_MAX));
    first = MIN(FIRST_REUSED_PID, tracer->last_pid);
  }
  consider_range(tracer, MAX(first, tracer->last_pid - UINT16_MAX), tracer->last_pid);
}

static void remove_thread(struct tracer *tracer, struct traced_thread *thread) {
  struct tracer_report report = {REPORT_RESUMED, .pid = thread->process->pid, thread->tid};
  if (thread->is_waiting) tracer_report(tracer, report, NULL);
  report.kind = REPORT_EXITED;
  if (thread->process->is_announced) tracer_report(tracer, report, NULL);
  thread->process->ended_threads_ns += thread->schedule.cpu_ns;
  tracer->claimed_cpu_ns -= thread->owed_cpu_ns;
  tracer->stopping_count -= thread->is_stopping;
  hash_map_remove(&tracer->threads, thread->tid);
  close_at(&thread->schedule_file);
  close_at(&thread->stat_file);
  free(thread);
}

// A thread that runs an exec takes the id of the first, which may have ended long before.
static void look_for_heir(struct tracer *tracer, struct traced_process *process) {
  struct proc_stat stat;
  if (!file_read(&tracer->scratch, 2 * KIB, "/proc/%d/stat", process->pid) ||
      !proc_parse_stat((const char *)tracer->scratch.data, &stat) || stat.is_zombie)
    return;
  struct traced_thread *heir = add_thread(tracer, process, process->pid);
  if (heir) tasks_read_schedule(tracer, heir, &heir->schedule);
}

// It stays until it is reaped, since only then does its parent have its CPU time.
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
  if (count && !kept) look_for_heir(tracer, process);
  if (process->threads.count || !clock_gettime(process->cpu_clock, &(struct timespec){0}))
    return true;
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
    if (sweep_process(tracer, *process)) tracer->processes.items[kept++] = *process;
  tracer->processes.count = kept;
}

// Parents come first, so one that reaps a child meanwhile makes the sum too low, and never too
// high.
uint64_t tasks_read_total_cpu_ns(struct tracer *tracer) {
  struct rusage reaped = {0};
  getrusage(RUSAGE_CHILDREN, &reaped);
  uint64_t total_ns = timeval_ns(reaped.ru_utime) + timeval_ns(reaped.ru_stime);
  VECTOR_EACH (process, &tracer->processes) {
    struct proc_stat stat = {0};
    if (file_read(&tracer->scratch, 2 * KIB, "/proc/%d/stat", (*process)->pid))
      proc_parse_stat((const char *)tracer->scratch.data, &stat);
    total_ns += stat.reaped_cpu_ns + clock_ns((*process)->cpu_clock);
  }
  return total_ns;
}
