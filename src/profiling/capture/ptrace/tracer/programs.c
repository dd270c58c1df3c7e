#include "src/profiling/capture/ptrace/tracer/programs.h"

#include "src/profiling/capture/ptrace/tracer/task_files.h"

// Mappings of the same total size are read again after so many times as long as reading them took.
// If that is slow, they are also read at most once in a tick.
enum { RESTS_PER_READ = 10, QUICK_READ_NS = 150000 };

struct listing {
  struct tracer *tracer;
  struct traced_thread *thread;
  struct hash_map mappings;
};

static void take_mapping(void *context, const struct mapping_report *mapping) {
  struct listing *listing = context;
  struct traced_process *process = listing->thread->process;
  uint64_t key = hash_bytes(mapping, offsetof(struct mapping_report, path));
  hash_map_put_id(&listing->mappings, key, 1);
  if (hash_map_get(&process->mappings, key)) return;
  if (!strcmp(mapping->path, "[vdso]")) process->vdso = mapping->start;
  if (process->handover) return;
  tracer_report_text(listing->tracer,
                     (struct tracer_report){REPORT_MAPPED, .pid = process->pid,
                                            listing->thread->tid, .mapping = *mapping},
                     *mapping->path ? mapping->path : "//anon");
}

// False if the list may not be whole, since it ends early when the thread ends.
static bool read_mappings(struct tracer *tracer, struct traced_thread *thread) {
  struct traced_process *process = thread->process;
  struct listing listing = {tracer, .thread = thread};
  uint64_t start_ns = tracer_clock_ns(tracer), start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  if (!proc_unguarded_mappings(thread->tid, &tracer->scratch, take_mapping, &listing)) return false;
  hash_map_deinit(&process->mappings);
  process->mappings = listing.mappings;
  process->mappings_read_at_ns = start_ns;
  process->mappings_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns;
  struct proc_stat stat;
  return task_files_read_stat(tracer, thread, &stat) && stat.has_program;
}

// The file of a process's memory reads as empty once that memory is gone. A vfork() leaves it with
// the parent, but then the kernel's mark for a fork goes.
static bool has_new_program(const struct traced_process *process, const struct proc_stat *stat) {
  return stat->first_stack_pointer != process->first_stack_pointer ||
         stat->is_fork != process->is_fork ||
         (process->memory >= 0 &&
          !pread(process->memory, &(char){0}, 1, (off_t)stat->first_stack_pointer));
}

void programs_announce(struct tracer *tracer, struct traced_process *process) {
  if (process->is_announced) return;
  struct tracer_report report = {REPORT_FORKED, .pid = process->pid, process->pid,
                                 .parent = process->parent};
  tracer_report(tracer, report, NULL);
  report.parent = process->pid;
  VECTOR_EACH (thread, &process->threads) {
    report.tid = (*thread)->tid;
    if (report.tid != process->pid) tracer_report(tracer, report, NULL);
  }
  process->is_announced = true;
}

static void begin_program(struct tracer *tracer, struct traced_thread *thread,
                          const struct proc_stat *stat) {
  enum { SLACK_MS = 10 };
  struct traced_process *process = thread->process;
  bool has_run_exec = process->serial || (!process->is_announced && !stat->is_fork);
  programs_announce(tracer, process);
  if (has_run_exec) {
    uint64_t earliest_ns = tracer->now_ns - 2 * tracer->interval_ns - SLACK_MS * NS_PER_MS;
    tracer_report_text(tracer,
                       (struct tracer_report){REPORT_RAN_EXEC, .pid = process->pid, process->pid,
                                              .earliest_ns = earliest_ns},
                       stat->name);
  }
  close_at(&process->memory);
  process->first_stack_pointer = stat->first_stack_pointer;
  process->is_fork = stat->is_fork;
  process->serial = ++tracer->last_serial;
  process->vain_stack_searches = 0;
  process->vdso = process->mapped_bytes = thread->thread_pointer = 0;
  hash_map_deinit(&process->mappings);
}

static bool needs_mappings(const struct tracer *tracer, const struct traced_process *process,
                           const struct proc_stat *stat, enum mappings_check check) {
  if (process->handover) return !process->vdso;  // Perf events report the others.
  bool is_quick = process->mappings_cost_ns < QUICK_READ_NS;
  bool is_due = (is_quick ? tracer_clock_ns(tracer) : tracer->now_ns) >=
                process->mappings_read_at_ns + RESTS_PER_READ * process->mappings_cost_ns;
  if (check == MAPPINGS_AT_TICK) return is_due && !is_quick;
  return stat->mapped_bytes != process->mapped_bytes ||
         (is_due && (is_quick || check == MAPPINGS_BEFORE_STOP));
}

bool programs_follow(struct tracer *tracer, struct traced_thread *thread,
                     const struct proc_stat *stat, enum mappings_check check) {
  struct traced_process *process = thread->process;
  if (!stat->has_program || (process->pid == tracer->command && stat->is_fork)) return false;
  bool is_new = !process->serial || has_new_program(process, stat);
  // We may no longer see its stack pointer, as after it has changed its user.
  bool is_hidden =
      process->serial && !stat->first_stack_pointer && stat->is_fork == process->is_fork;
  if (is_new && !is_hidden) begin_program(tracer, thread, stat);
  // This fails if the thread has just ended. Another then has its turn. While the file was closed,
  // an exec may have gone unseen.
  if (process->memory < 0 && !is_hidden) {
    task_files_open_memory(tracer, thread);
    process->mapped_bytes = 0;
  }
  if (strcmp(thread->name, stat->name) != 0) {
    memcpy(thread->name, stat->name, sizeof thread->name);
    tracer_report_text(tracer,
                       (struct tracer_report){REPORT_RENAMED, .pid = process->pid, thread->tid},
                       stat->name);
  }
  if (!is_hidden && (is_new || needs_mappings(tracer, process, stat, check)))
    process->mapped_bytes = read_mappings(tracer, thread) ? stat->mapped_bytes : 0;
  return true;
}
