#include "src/profiling/perf/intake.h"

#include "src/base/clock.h"

// The largest record of a change has a path in it. With less room than that, one may be lost.
enum { LARGEST_CHANGE_BYTES = PATH_MAX + 256 };

// Commands and timers wait for a turn. A record that needs a look at /proc costs as much as
// hundreds of others, so the time has a limit too.
enum { RECORDS_PER_TURN = 256, TURN_MS = 5 };

static bool is_exec(const struct perf_event_header *header) {
  return header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC);
}

static void look_ahead(struct process_context *context, struct future_visitor *visitor) {
  struct intake *intake = CONTAINER_OF(context, struct intake, processes.context);
  VECTOR_EACH (events, &intake->events->cpus) {
    const struct ring *ring = &(*events)->changes.source.ring;
    for (uint64_t at = ring->position, end = ring_head(ring); at < end;) {
      const struct perf_event_header *header = ring_record(ring, at, intake->scratch[1]);
      struct side_record record;
      if (!records_parse_side(header, &record)) break;
      at += header->size;
      if (record.pid != visitor->pid) continue;
      visitor->is_replaced |=
          is_exec(header) || (header->type == PERF_RECORD_FORK && record.tid == record.pid);
      if (header->type == PERF_RECORD_MMAP2 && visitor->space) {
        address_space_unmap(visitor->space, record.mapping.start, record.mapping.end);
      }
    }
  }
}

static void on_stall(const struct process_context *context, pid_t pid) {
  trace_notes_say(CONTAINER_OF(context, struct intake, processes.context)->notes,
                  "cannot read process %d while it holds a lock on its memory, so its stacks may "
                  "be marked or missing; if that lasts, look for a file system that it waits for",
                  pid);
}

void intake_init(struct intake *intake, struct scope *scope, bool is_of_new_processes) {
  const struct event_config *config = intake->events->config;
  process_table_init(&intake->processes,
                     (struct process_context){scope, unwind_queue_held_files(intake->feed->queue),
                                              event_config_has_user_frames(config),
                                              is_of_new_processes, look_ahead, on_stall});
  intake->elides = config->events.count == 1 && event_spec_is_clock(config->events.items);
}

void intake_deinit(struct intake *intake) {
  process_table_deinit(&intake->processes);
  merge_deinit(&intake->merge);
  hash_map_deinit(&intake->blocked);
}

void intake_distrust_processes(struct intake *intake) {
  process_table_on_loss(&intake->processes);
  intake->blind_until_ns = clock_ns(intake->events->config->clock);
}

// Returns the ring's head if it had no room for a record of that size, and otherwise zero.
static uint64_t release_and_check(struct ring *ring, size_t record_bytes) {
  uint64_t released = ring->released;
  ring_release(ring);
  uint64_t head = ring_head(ring);
  return head - released + record_bytes > ring->size ? head : 0;
}

// The kernel reports a loss only with the next record that fits, which may be long after the
// samples that needed the lost ones. So a ring that was nearly full counts as having lost some.
static void release_changes(struct intake *intake, struct cpu_events *events) {
  struct ring *ring = &events->changes.source.ring;
  uint64_t full_position = release_and_check(ring, LARGEST_CHANGE_BYTES);
  events->overflow_position = events->overflow_position ?: full_position;
  if (events->overflow_position && ring->position >= events->overflow_position) {
    events->overflow_position = 0;
    intake_distrust_processes(intake);
  }
}

static void note_kernel_code(struct intake *intake, const struct side_record *record) {
  size_t size = strlen(record->name) + 1;
  struct unwind_job *job = unwind_queue_add_job(intake->feed, NULL, 2, size);
  if (!job) return;
  job->method = UNWIND_NOTE_KERNEL_CODE;
  job->addresses[0] = record->mapping.start;
  job->addresses[1] = record->mapping.end - record->mapping.start;
  memcpy((void *)job->sample.stack.bytes, record->name, size);
}

static void on_change(struct intake *intake, const struct perf_event_header *header,
                      const struct side_record *record) {
  struct process_table *table = &intake->processes;
  uint64_t time_ns = record->time_ns + intake->realtime_offset_ns;
  if (header->type == PERF_RECORD_MMAP2) {
    process_table_on_map(table, record->pid, record->tid, &record->mapping, time_ns);
  } else if (header->type == PERF_RECORD_FORK) {
    process_table_on_fork(table, record->pid, record->tid, record->parent_pid, record->parent_tid,
                          time_ns);
  } else if (header->type == PERF_RECORD_EXIT) {
    process_table_on_exit(table, record->pid, record->tid, time_ns);
    if (intake->events->tasks.threads.count) {
      VECTOR_EACH (events, &intake->events->cpus)
        free(hash_map_remove(&(*events)->thread_counts, record->tid));
    }
  } else if (is_exec(header)) {
    process_table_on_exec(table, record->pid, record->name, time_ns);
  } else if (header->type == PERF_RECORD_COMM) {
    process_table_on_rename(table, record->pid, record->tid, record->name);
  } else if (header->type == PERF_RECORD_KSYMBOL) {
    note_kernel_code(intake, record);
  } else if (header->type == PERF_RECORD_LOST) {
    intake->announced_lost_changes += record->lost;
  }
}

static bool add_loss(struct intake *intake, const struct cpu_events *events, uint64_t count) {
  struct entry *entry =
      entries_add(intake->feed, (struct entry){ENTRY_LOSS, .word_count = 1, .cpu = events->number});
  if (entry) entry->words[0] = count;
  return entry;
}

static void report_loss(struct intake *intake, struct cpu_events *events, uint64_t total) {
  if (total > events->lost_reported && add_loss(intake, events, total - events->lost_reported))
    events->lost_reported = total;
}

// Newer kernels add to an event's count of lost records each period that its timer missed. A ring's
// own losses are all announced by its next record, so only a ring that ended full owes any.
void intake_collect_losses(struct intake *intake) {
  uint64_t lost_changes = 0;
  intake->totals->missed_periods = 0;
  VECTOR_EACH (each, &intake->events->cpus) {
    struct cpu_events *events = *each;
    if (events->dropped && add_loss(intake, events, events->dropped)) events->dropped = 0;
    uint64_t total = event_set_read_lost(intake->events, events);
    if (events->full_position && events->samples.source.ring.position <= events->full_position) {
      report_loss(intake, events, total - MIN(events->missed_periods, total));
    }
    events->missed_periods = total - MIN(events->lost_reported, total);
    intake->totals->missed_periods += events->missed_periods;
    lost_changes += event_set_read_lost_changes(events);
  }
  intake->totals->lost_changes = MAX(lost_changes, intake->announced_lost_changes);
}

static void on_sampling_notice(struct intake *intake, struct cpu_events *events,
                               const struct perf_event_header *header,
                               const struct side_record *record) {
  if (header->type == PERF_RECORD_LOST) {
    report_loss(intake, events, events->lost_in_records += record->lost);
    hash_map_deinit(&intake->blocked);
  } else if (header->type == PERF_RECORD_THROTTLE) {
    events->throttled_at_ns = record->time_ns;
  } else if (header->type == PERF_RECORD_UNTHROTTLE && events->throttled_at_ns) {
    intake->totals->throttled_ns += record->time_ns - events->throttled_at_ns;
    events->throttled_at_ns = 0;
  } else if (header->type == PERF_RECORD_SWITCH || header->type == PERF_RECORD_SWITCH_CPU_WIDE) {
    intake_on_switch(intake, events, header->misc, record);
  }
}

void intake_begin_pass(struct intake *intake) {
  const struct event_set *set = intake->events;
  // Without the memory, the next pass tries again.
  for (; intake->merged_cpus < set->cpus.count && merge_reserve(&intake->merge, 2);
       intake->merged_cpus++) {
    struct cpu_events *events = set->cpus.items[intake->merged_cpus];
    if (events->changes.fd >= 0) merge_add(&intake->merge, &events->changes.source);
    if (events->samples.fd >= 0) merge_add(&intake->merge, &events->samples.source);
  }
  uint64_t now_ns = clock_ns(set->config->clock);
  intake->realtime_offset_ns = clock_ns(CLOCK_REALTIME) - now_ns;
  merge_begin(&intake->merge, set->is_enabled ? now_ns : UINT64_MAX);
}

bool intake_take_turn(struct intake *intake) {
  uint64_t taken = 0, end_ns = clock_ns(CLOCK_MONOTONIC_COARSE) + TURN_MS * NS_PER_MS;
  for (struct merge_source *source; (source = merge_peek(&intake->merge));) {
    struct event_ring *ring = CONTAINER_OF(source, struct event_ring, source);
    struct cpu_events *events = ring->cpu;
    if (!intake->is_out_of_time && taken++ &&
        (taken > RECORDS_PER_TURN || clock_ns(CLOCK_MONOTONIC_COARSE) > end_ns))
      return false;
    if (UNLIKELY(intake->blind_until_ns) &&
        intake->merge.heap.items[0].time_ns >= intake->blind_until_ns) {
      intake->blind_until_ns = 0;
      process_table_on_loss(&intake->processes);  // Older records have been applied since.
    }
    const struct perf_event_header *header =
        ring_record(&source->ring, source->ring.position, intake->scratch[0]);
    struct side_record record;
    merge_advance(&intake->merge);
    if (header->type == PERF_RECORD_SAMPLE) {
      events->dropped += intake->is_out_of_time;
      if (!intake->is_out_of_time) intake_on_sample(intake, events, header);
    } else if (records_parse_side(header, &record)) {
      if (ring == &events->changes && !intake->is_out_of_time) on_change(intake, header, &record);
      if (ring == &events->samples) on_sampling_notice(intake, events, header, &record);
    }
    if (ring == &events->changes) release_changes(intake, events);
    if (ring == &events->samples)
      events->full_position =
          release_and_check(&source->ring, MAX_RECORD_BYTES + KIB) ?: events->full_position;
  }
  return true;
}

void intake_poll(struct intake *intake) {
  size_t count = intake->events->config->events.count;
  VECTOR_EACH (each, &intake->events->cpus) {
    struct cpu_events *events = *each;
    if (!event_set_read_counts(intake->events, events)) continue;
    struct entry *entry = entries_add(
        intake->feed, (struct entry){ENTRY_POLLED, .word_count = count, .cpu = events->number,
                                     .time_ns = clock_ns(CLOCK_BOOTTIME)});
    for (size_t i = 0; entry && i < count; i++) entry->words[i] = events->counts[i].total;
    intake->totals->read++;
    intake->totals->skipped += !entry;
  }
}
