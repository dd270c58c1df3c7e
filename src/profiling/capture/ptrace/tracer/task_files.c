#include "src/profiling/capture/ptrace/tracer/task_files.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "src/base/file.h"

// LeakSanitizer's allocator alone reserves this much, however the program was linked.
#define SANITIZER_MAPPED_BYTES (UINT64_C(1) << 42)
enum { SPARE_DESCRIPTORS = 64, SCHEDULE_BYTES = 96, STAT_BYTES = 1536 };

void task_files_init(struct tracer *tracer) {
  struct rlimit files = {0};
  file_lift_descriptor_limit();
  getrlimit(RLIMIT_NOFILE, &files);
  int limit = (int)MIN(files.rlim_cur, INT32_MAX);
  tracer->highest_kept_fd = MAX(limit - SPARE_DESCRIPTORS, limit / 2);
}

static int open_file(struct tracer *tracer, const struct traced_thread *thread, const char *name) {
  int file = file_open(O_RDONLY, "/proc/%d/task/%d/%s", thread->process->pid, thread->tid, name);
  tracer->is_short_of_descriptors |= file > tracer->highest_kept_fd;
  return file;
}

static bool read_text(int file, char *text, size_t room) {
  ssize_t bytes = pread(file, text, room - 1, 0);
  text[MAX(bytes, 0)] = '\0';
  return bytes > 0;
}

bool task_files_read_schedule_at(int file, struct schedule *schedule) {
  char text[SCHEDULE_BYTES], *next = text;
  bool is_read = read_text(file, text, sizeof text);
  schedule->cpu_ns = strtoull(next, &next, 10);
  schedule->queued_ns = strtoull(next, &next, 10);
  schedule->turns = strtoull(next, &next, 10);
  return is_read;
}

bool task_files_read_schedule(struct tracer *tracer, struct traced_thread *thread,
                              struct schedule *schedule) {
  if (thread->schedule_file < 0) thread->schedule_file = open_file(tracer, thread, "schedstat");
  thread->has_ended |= !task_files_read_schedule_at(thread->schedule_file, schedule);
  if (thread->schedule_file > tracer->highest_kept_fd) close_at(&thread->schedule_file);
  return !thread->has_ended;
}

bool task_files_read_stat(struct tracer *tracer, struct traced_thread *thread,
                          struct proc_stat *stat) {
  char text[STAT_BYTES];
  if (thread->stat_file < 0) thread->stat_file = open_file(tracer, thread, "stat");
  thread->has_ended |= !read_text(thread->stat_file, text, sizeof text) ||
                       !proc_parse_stat(text, stat) || stat->is_zombie;
  if (thread->stat_file > tracer->highest_kept_fd) close_at(&thread->stat_file);
  if (thread->has_ended) return false;
  if (thread->tid != thread->process->pid)
    stat->is_fork = thread->process->is_fork;  // Any thread has that mark.
  thread->process->may_check_for_leaks = stat->mapped_bytes >= SANITIZER_MAPPED_BYTES;
  thread->cpu = stat->cpu;
  thread->is_real_time = stat->is_real_time;
  return true;
}

// A thread that is on a CPU has had one more turn there than it has ended. The kernel now and then
// fails to count a turn, so we learn how many are missing: at least as many as the counts differ
// by, and just one more if the thread has used CPU time and has not left its CPU.
static bool is_on_cpu(struct run_state_record *record, struct switches now,
                      struct schedule schedule) {
  int32_t difference = (int32_t)(now.sleeps + now.preemptions - (uint32_t)schedule.turns);
  bool has_stayed = record->schedule.turns && !memcmp(&now, &record->switches, sizeof now) &&
                    schedule.cpu_ns != record->schedule.cpu_ns;
  record->uncounted_turns = MAX(record->uncounted_turns, difference + has_stayed);
  return has_stayed || difference + 1 == record->uncounted_turns;
}

enum run_state task_files_find_run_state(struct tracer *tracer, struct traced_thread *thread) {
  struct buffer *text = &tracer->scratch;
  struct schedule schedule;
  struct run_state_record *record = &thread->run_state;
  if (!file_read(text, MIB, "/proc/%d/status", thread->tid) ||
      !task_files_read_schedule(tracer, thread, &schedule))
    return THREAD_JUST_WOKEN;
  struct switches now = {proc_parse_status(text, "\nvoluntary_ctxt_switches:", 10),
                         proc_parse_status(text, "\nnonvoluntary_ctxt_switches:", 10)};
  uint32_t sleeps = now.sleeps - record->switches.sleeps;
  uint32_t preemptions = now.preemptions - record->switches.preemptions;
  if (sleeps || preemptions) record->is_likely_preempted = preemptions >= sleeps;
  record->is_on_cpu = is_on_cpu(record, now, schedule);
  record->switches = now;
  record->schedule = schedule;
  if (record->is_on_cpu) return THREAD_ON_CPU;
  return record->is_likely_preempted ? THREAD_PREEMPTED : THREAD_JUST_WOKEN;
}

void task_files_open_memory(struct tracer *tracer, const struct traced_thread *thread) {
  thread->process->memory = open_file(tracer, thread, "mem");
}

void task_files_make_room(struct tracer *tracer) {
  if (!tracer->is_short_of_descriptors) return;
  tracer->is_short_of_descriptors = false;
  VECTOR_EACH (process, &tracer->processes) {
    bool is_traced = false;
    VECTOR_EACH (each, &(*process)->threads) {
      struct traced_thread *thread = *each;
      close_at(&thread->schedule_file);
      close_at(&thread->stat_file);
      is_traced |= tracer_is_tracing(tracer, thread);
    }
    if (!is_traced) close_at(&(*process)->memory);
  }
}
