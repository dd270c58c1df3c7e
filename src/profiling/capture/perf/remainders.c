#include "src/profiling/capture/perf/remainders.h"

// A reading visits the event of every task.
#define READ_EVERY_NS (50 * NS_PER_MS)

void remainders_deinit(struct remainders *remainders) {
  hash_map_free_all(&remainders->births);
  VECTOR_FREE(&remainders->ended);
}

bool remainders_are_lost(const struct capture_config *config) {
  const struct event_spec *timebase = config->events.items;
  return config->tasks.threads.count && config->events.count == 1 &&
         event_spec_is_clock(timebase) && !timebase->modifier_count && !config->cpu_count &&
         !config->cpu_ids.count && capture_config_copies_stacks(config);
}

void remainders_note_change(struct remainders *remainders, const struct event_set *set,
                            const struct task_change *change) {
  if (change->kind == TASK_FORKED)
    hash_map_put_copy(&remainders->births, change->tid, &change->time_ns, sizeof change->time_ns);
  if (change->kind != TASK_EXITED) return;
  AUTO_FREE uint64_t *born_at_ns = hash_map_remove(&remainders->births, change->tid);
  if (!born_at_ns) return;
  uint64_t most_ns = MIN(change->time_ns - *born_at_ns, capture_config_period_ns(set->config));
  (void)VECTOR_PUSH(&remainders->ended,
                    (struct ended_task){change->pid, change->tid, change->cpu, most_ns});
}

void remainders_begin_pass(struct remainders *remainders, const struct event_set *set,
                           uint64_t now_ns) {
  remainders->counted_ns = 0;
  if (set->is_enabled && (!remainders->ended.count || now_ns < remainders->next_reading_ns)) return;
  remainders->next_reading_ns = now_ns + READ_EVERY_NS;
  VECTOR_EACH (events, &set->cpus) remainders->counted_ns += event_set_read_timebase(set, *events);
}

static void add_sample(const struct event_set *set, struct capture *capture,
                       const struct ended_task *task) {
  uint64_t time_ns = capture->read_until_ns;
  VECTOR_EACH (events, &set->cpus) {
    if ((*events)->number != task->cpu) continue;
    (*events)->counts.totals[0] += capture_config_period_ns(set->config);
    capture->sink->on_sample(
        capture->sink,
        &(struct sample){time_ns, time_ns + clock_real_time_offset_ns(set->config->clock),
                         task->pid, task->tid, task->cpu, .counts = (*events)->counts.totals,
                         .why_no_stack = STACK_MISSED});
  }
}

// The count also has the time of lost samples, and the kernel's time where we may not sample that.
// So no task gets more than it can have lost, and what is left is not kept for later ones.
void remainders_end_pass(struct remainders *remainders, const struct event_set *set,
                         struct capture *capture) {
  if (!remainders->counted_ns || !remainders->ended.count) return;
  uint64_t period_ns = capture_config_period_ns(set->config), most_ns = 0;
  int64_t unsampled_ns =
      (int64_t)(remainders->counted_ns - remainders->unpaid_ns) - remainders->ignored_ns;
  VECTOR_EACH (events, &set->cpus) unsampled_ns -= (int64_t)(*events)->counts.totals[0];
  VECTOR_EACH (task, &remainders->ended) most_ns += task->most_ns;
  remainders->ignored_ns += MAX(unsampled_ns - (int64_t)(most_ns + period_ns), 0);
  double share = MIN((double)MAX(unsampled_ns, 0) / (double)MAX(most_ns, 1), 1);
  VECTOR_EACH (task, &remainders->ended) {
    remainders->unpaid_ns += (uint64_t)(share * (double)task->most_ns);
    if (remainders->unpaid_ns <= period_ns) continue;
    remainders->unpaid_ns -= period_ns;
    add_sample(set, capture, task);
  }
  remainders->ended.count = 0;
}
