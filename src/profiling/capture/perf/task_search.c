#include "src/profiling/capture/perf/task_search.h"

#include <errno.h>

struct run {
  struct task_search *search;
  task_adder *add;
  void *context;
  bool is_late;
  bool has_memory;
  size_t refusals;
  pid_t first_refused;
  int first_failure;
};

static void add_if_new(struct run *run, pid_t pid, pid_t tid) {
  struct task_search *search = run->search;
  if (hash_map_get(&search->threads, tid)) return;
  run->has_memory &= hash_map_put_id(&search->threads, tid, 1);
  if (run->add(run->context, tid)) {
    run->has_memory &=
        !run->is_late || VECTOR_PUSH(&search->late_threads, (struct task_id){pid, tid});
  } else if (errno != ESRCH && !run->refusals++) {
    run->first_refused = pid;
    run->first_failure = errno;
  }
}

static const char *explain(int failure) {
  if (failure == EACCES || failure == EPERM)
    return "we may not sample another user's process, or one that hides its memory; run with sudo";
  if (failure == EMFILE || failure == ENFILE) {
    return "each thread takes file descriptors for each CPU; raise ulimit -n, or run with sudo and "
           "without --inherit";
  }
  return "the kernel has no room for further events; run with sudo and without --inherit";
}

void task_search_run(struct task_search *search, const struct task_targets *targets,
                     task_adder *add, void *context, struct trace_notes *notes) {
  struct run run = {search, add, context, search->processes.count, .has_memory = true};
  if (!run.is_late) {
    run.has_memory = pid_vector_append(&search->processes, targets->processes);
    for (size_t i = 0; i < targets->threads.count; i++)
      run.has_memory &= hash_map_put_id(&search->threads, targets->threads.items[i], 1);
  }
  run.has_memory &= family_add_descendants(&search->proc, targets->parents, &search->processes);
  VECTOR_EACH (pid, &search->processes)
    PROC_EACH (tid, &search->proc, *pid) add_if_new(&run, *pid, tid);
  if (!run.has_memory)
    trace_notes_say(notes, "some of the target's threads may have no samples, for lack of memory");
  if (!run.refusals) return;
  trace_notes_say(notes, "%zu of the threads will have no samples, first in process %d, since %s",
                  run.refusals, run.first_refused, explain(run.first_failure));
}

void task_search_announce(struct task_search *search, struct capture_sink *sink, clockid_t clock) {
  VECTOR_EACH (thread, &search->late_threads) {
    sink->on_change(
        sink, &(struct task_change){TASK_FOUND_LATE, clock_ns(clock), clock_ns(CLOCK_REALTIME),
                                    thread->pid, .tid = thread->tid});
  }
  search->late_threads.count = 0;
}

void task_search_deinit(struct task_search *search) {
  VECTOR_FREE(&search->processes);
  VECTOR_FREE(&search->late_threads);
  hash_map_deinit(&search->threads);
}
