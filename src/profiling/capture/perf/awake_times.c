#include "src/profiling/capture/perf/awake_times.h"

enum { MAX_THREADS = 1 << 20 };

struct awake_time {
  uint64_t since_ns;
  bool is_blocked;
};

uint64_t awake_times_take_sample(struct awake_times *times, const struct sample *sample) {
  struct awake_time *time = hash_map_get(&times->threads, sample->tid);
  if (time) time->is_blocked = true;
  if (time) return time->since_ns ? sample->time_ns - MIN(time->since_ns, sample->time_ns) : 0;
  if (times->threads.count == MAX_THREADS) awake_times_forget(times);
  hash_map_put_copy(&times->threads, sample->tid, &(struct awake_time){.is_blocked = true},
                    sizeof *time);
  return 0;
}

void awake_times_take_change(struct awake_times *times, const struct task_change *change) {
  if (change->kind == TASK_EXITED || change->kind == TASK_FORKED)
    free(hash_map_remove(&times->threads, change->tid));
  struct awake_time *time =
      change->kind >= TASK_PREEMPTED ? hash_map_get(&times->threads, change->tid) : NULL;
  if (!time) return;
  if (change->kind == TASK_RESUMED && time->is_blocked) time->since_ns = change->time_ns;
  time->is_blocked = false;
}

void awake_times_forget(struct awake_times *times) { hash_map_free_all(&times->threads); }
