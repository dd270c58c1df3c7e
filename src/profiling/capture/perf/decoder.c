#include "src/profiling/capture/perf/decoder.h"

#include "src/base/clock.h"
#include "src/profiling/arch/cpu.h"

// The largest record of a change has a path in it. With less room than that, one may be lost.
enum { LARGEST_CHANGE_BYTES = PATH_MAX + 256 };

// Commands and timers wait for a turn. A record that needs a look at /proc costs as much as
// hundreds of others, so the time has a limit too.
enum { RECORDS_PER_TURN = 256, TURN_MS = 5 };

enum { RAW_OFFSET = 24 };  // In a record that has only its ids and its time before that.

bool decoder_look_ahead(struct decoder *decoder, pid_t pid, struct address_space **space) {
  bool is_replaced = false;
  VECTOR_EACH (events, &decoder->events->cpus) {
    const struct ring *ring = &(*events)->changes.source.ring;
    for (uint64_t at = ring->position, end = ring_head(ring); at < end;) {
      const struct perf_event_header *header = ring_record(ring, at, decoder->scratch[1]);
      struct side_record record;
      const struct task_change *change = &record.change;
      if (!records_parse_side(header, &decoder->events->plan.layout, &record)) break;
      at += header->size;
      if (!record.is_change || change->pid != pid) continue;
      is_replaced |=
          change->kind == TASK_RAN_EXEC || (change->kind == TASK_FORKED && change->tid == pid);
      if (change->kind == TASK_MAPPED_CODE && space)
        address_space_unmap(space, change->mapping.start, change->mapping.end);
    }
  }
  return is_replaced;
}

static void report_loss(const struct decoder *decoder, struct cpu_events *events, uint64_t total) {
  struct capture_sink *sink = decoder->capture->sink;
  struct stack_copier *copier = decoder->events->copier;
  uint64_t *reported = &events->losses.reported;
  if (total > *reported &&
      (copier || sink->on_lost_samples(sink, events->number, total - *reported)))
    *reported = total;
  if (copier) copier->operations->on_lost_records(copier, events);
}

// Newer kernels add to an event's count of lost records each period that its timer missed. A ring's
// own losses are all announced by its next record, so only a ring that ended full owes any.
void decoder_collect_losses(struct decoder *decoder) {
  struct capture *capture = decoder->capture;
  struct stack_copier *copier = decoder->events->copier;
  uint64_t lost_changes = 0;
  VECTOR_EACH (each, &decoder->events->cpus) {
    struct cpu_events *events = *each;
    struct cpu_losses *losses = &events->losses;
    if (losses->dropped &&
        capture->sink->on_lost_samples(capture->sink, events->number, losses->dropped))
      losses->dropped = 0;
    uint64_t total = event_set_read_lost(decoder->events, events);
    if (losses->full_position && events->samples.source.ring.position <= losses->full_position &&
        total > losses->reported + losses->missed_periods)
      report_loss(decoder, events, total - losses->missed_periods);
    losses->missed_periods = total - MIN(losses->reported, total);
    if (copier)
      copier->operations->flush(copier, events, event_set_read_timebase(decoder->events, events));
    capture->losses.missed_periods += losses->missed_periods;
    capture->losses.skipped_samples += losses->skipped_samples;
    lost_changes += event_set_read_lost_changes(events);
  }
  if (copier) copier->operations->report_open_waits(copier, capture->read_until_ns);
  if (!decoder->repeats_changes)
    capture->losses.lost_changes = MAX(lost_changes, decoder->announced_lost_changes);
}

static void update_counts(const struct decoder *decoder, struct cpu_events *events,
                          const struct sample_record *record) {
  const struct capture_config *config = decoder->events->config;
  const struct group_reading *group = &record->group;
  if (!group->count) {
    events->counts.totals[0] +=
        counts_scale_up(record->period ?: config->period, decoder->running_share);
  } else if (config->tasks.threads.count) {
    cpu_counts_add_thread_reading(&events->counts, events->members, group, record->sample.tid,
                                  decoder->running_share);
  } else {
    cpu_counts_add_reading(&events->counts, events->members, group);
    if (group->stride > 1)
      events->losses.missed_periods =
          group->words[1] - MIN(events->losses.announced, group->words[1]);
  }
}

// Of the events that a thread has on a CPU, the one whose sample came first is the one that counts.
static bool is_repeated(struct cpu_events *events, const struct sample_record *record) {
  const uint64_t *chosen = hash_map_get(&events->chosen_events, record->sample.tid);
  if (!chosen)
    hash_map_put_copy(&events->chosen_events, record->sample.tid, &record->event_id,
                      sizeof *chosen);
  return chosen && *chosen != record->event_id;
}

// The kernel's sample has no number of a call, but the stack will show that.
static void begin_wait(struct decoder *decoder, struct sample *sample) {
  sample->begins_wait = true;
  sample->wait.argument = sample->registers.values[cpu.argument_slot];
  sample->awake_ns = awake_times_take_sample(&decoder->awake_times, sample);
}

static void take_sample(struct decoder *decoder, struct cpu_events *events,
                        const struct perf_event_header *header) {
  struct sample_record record;
  if (decoder->capture->is_out_of_time ||
      !records_parse_sample(header, &decoder->events->plan.layout, &record)) {
    events->losses.dropped++;
    return;
  }
  struct stack_copier *copier = decoder->events->copier;
  if (record.event_id && is_repeated(events, &record)) {
    if (copier) copier->operations->skip_sample(copier, events);
    return;
  }
  if (copier && copier->needs.writes_samples)
    record.group = copier->operations->take_receipt(copier, events, record.raw);
  size_t chain_frames = record.sample.kernel_chain.count + record.sample.user_chain.count;
  record.sample.is_chain_full = chain_frames && chain_frames == decoder->events->max_chain_frames;
  update_counts(decoder, events, &record);
  record.sample.cpu = events->number;
  if (decoder->events->fields.event)
    record.sample.fields = tracepoint_fields_encode(&decoder->events->fields, record.raw);
  if (decoder->events->config->off_cpu && !copier) begin_wait(decoder, &record.sample);
  record.sample.counts = events->counts.totals;
  record.sample.real_time_ns = record.sample.time_ns + decoder->real_time_offset_ns;
  if (copier) return copier->operations->take_sample(copier, events, &record.sample);
  decoder->capture->sink->on_sample(decoder->capture->sink, &record.sample);
}

static void forget_verdicts(const struct decoder *decoder) {
  struct stack_copier *copier = decoder->events->copier;
  if (copier) copier->operations->forget_verdicts(copier);
}

static void take_change(struct decoder *decoder, struct task_change *change) {
  // A process may take a name that it has had before, with other arguments.
  if (change->kind == TASK_RENAMED && change->tid == change->pid) forget_verdicts(decoder);
  change->real_time_ns = change->time_ns + decoder->real_time_offset_ns;
  awake_times_take_change(&decoder->awake_times, change);
  if (!decoder->repeats_changes || change->kind >= TASK_PREEMPTED)
    decoder->capture->sink->on_change(decoder->capture->sink, change);
  if (!decoder->events->config->tasks.threads.count ||
      (change->kind != TASK_EXITED && change->kind != TASK_FORKED))
    return;
  if (remainders_are_lost(decoder->events->config))
    remainders_note_change(&decoder->remainders, decoder->events, change);
  // A fork counts too, since the exit of its id's last thread may have been lost.
  VECTOR_EACH (events, &decoder->events->cpus) {
    free(hash_map_remove(&(*events)->counts.thread_values, change->tid));
    free(hash_map_remove(&(*events)->chosen_events, change->tid));
  }
}

static void take_side_record(struct decoder *decoder, struct event_ring *ring,
                             const struct perf_event_header *header) {
  struct capture *capture = decoder->capture;
  struct cpu_losses *losses = &ring->cpu->losses;
  bool is_of_samples = ring == &ring->cpu->samples;
  struct side_record record;
  if ((capture->is_out_of_time && !is_of_samples) ||
      !records_parse_side(header, &decoder->events->plan.layout, &record))
    return;
  record.change.cpu = ring->cpu->number;
  if (record.is_change) {
    take_change(decoder, &record.change);
  } else if (header->type == PERF_RECORD_KSYMBOL && !decoder->repeats_changes) {
    capture->sink->on_kernel_code(capture->sink, record.code_start, record.code_size,
                                  record.code_name);
  } else if (header->type == PERF_RECORD_LOST) {
    awake_times_forget(&decoder->awake_times);
    if (is_of_samples) report_loss(decoder, ring->cpu, losses->announced += record.lost);
    if (!is_of_samples) decoder->announced_lost_changes += record.lost;
  } else if (header->type == PERF_RECORD_THROTTLE) {
    losses->throttled_at_ns = record.change.time_ns;
  } else if (header->type == PERF_RECORD_UNTHROTTLE && losses->throttled_at_ns) {
    capture->losses.throttled_ns += record.change.time_ns - losses->throttled_at_ns;
    losses->throttled_ns += record.change.time_ns - losses->throttled_at_ns;
    losses->throttled_at_ns = 0;
  }
}

// A sample among the changes is a copier's wakeup, and has no content.
static void take_record(struct decoder *decoder, struct event_ring *ring,
                        const struct perf_event_header *header) {
  struct stack_copier *copier = decoder->events->copier;
  if (header->type != PERF_RECORD_SAMPLE) return take_side_record(decoder, ring, header);
  if (ring != &ring->cpu->samples) return;
  size_t raw_offset = RAW_OFFSET + ring->source.id_bytes;
  if (copier && !copier->needs.writes_samples && stack_copier_is_receipt(header, raw_offset)) {
    copier->operations->take_receipt(copier, ring->cpu,
                                     cursor_at(header, header->size, raw_offset));
  } else {
    take_sample(decoder, ring->cpu, header);
  }
}

// The kernel reports a loss only with the next record that fits, which may be long after the
// samples that needed the lost changes. So a ring of changes that was nearly full counts as having
// lost some.
static void release(const struct decoder *decoder, struct event_ring *owner) {
  struct ring *ring = &owner->source.ring;
  struct cpu_losses *losses = &owner->cpu->losses;
  bool is_of_samples = owner == &owner->cpu->samples;
  uint64_t released = ring->released;
  ring_release(ring);
  uint64_t head = ring_head(ring);
  bool was_full =
      head - released + (is_of_samples ? MAX_RECORD_BYTES + KIB : LARGEST_CHANGE_BYTES) >
      ring->size;
  if (is_of_samples) {
    if (was_full) losses->full_position = head;
    return;
  }
  if (was_full && !losses->overflow_position) losses->overflow_position = head;
  if (losses->overflow_position && ring->position >= losses->overflow_position) {
    losses->overflow_position = 0;
    if (!decoder->repeats_changes) decoder->capture->sink->on_lost_changes(decoder->capture->sink);
    forget_verdicts(decoder);
  }
}

// An update takes a system call for each thread and CPU, so with many of those it is rarer.
static void update_running_share(struct decoder *decoder, uint64_t now_ns) {
  enum { EVERY_MS = 50, READS_PER_MS = 10 };
  const struct event_set *set = decoder->events;
  if (!set->config->tasks.threads.count || now_ns < decoder->next_share_at_ns) return;
  decoder->running_share = event_set_read_running_share(set);
  decoder->next_share_at_ns = now_ns + NS_PER_MS * (EVERY_MS + set->config->tasks.threads.count *
                                                                   set->cpus.count / READS_PER_MS);
}

void decoder_begin_pass(struct decoder *decoder, struct merge *merge, uint64_t now_ns) {
  const struct event_set *set = decoder->events;
  // Without the memory, the next pass tries again.
  for (; decoder->merged_cpus < set->cpus.count && merge_reserve(merge, 2);
       decoder->merged_cpus++) {
    struct cpu_events *events = set->cpus.items[decoder->merged_cpus];
    events->changes.decoder = events->samples.decoder = decoder;
    if (events->changes.source.ring.control) merge_add(merge, &events->changes.source);
    if (events->samples.source.ring.control) merge_add(merge, &events->samples.source);
  }
  decoder->real_time_offset_ns = clock_real_time_offset_ns(set->config->clock);
  update_running_share(decoder, now_ns);
  if (remainders_are_lost(set->config)) remainders_begin_pass(&decoder->remainders, set, now_ns);
  if (set->copier) set->copier->operations->begin_pass(set->copier);
}

void decoder_end_pass(struct decoder *decoder) {
  remainders_end_pass(&decoder->remainders, decoder->events, decoder->capture);
}

void decoder_release(struct decoder *decoder) {
  remainders_deinit(&decoder->remainders);
  awake_times_forget(&decoder->awake_times);
}

bool decoder_take_turn(struct merge *merge, const struct capture *capture) {
  uint64_t end_ns = clock_ns(CLOCK_MONOTONIC_COARSE) + TURN_MS * NS_PER_MS;
  struct merge_source *source;
  for (size_t taken = 1; (source = merge_peek(merge)); taken++) {
    struct event_ring *ring = CONTAINER_OF(source, struct event_ring, source);
    struct decoder *decoder = ring->decoder;
    const struct perf_event_header *header =
        ring_record(&source->ring, source->ring.position, decoder->scratch[0]);
    merge_advance(merge);
    take_record(decoder, ring, header);
    release(decoder, ring);
    bool is_turn_over = taken == RECORDS_PER_TURN || clock_ns(CLOCK_MONOTONIC_COARSE) > end_ns;
    if (is_turn_over && !capture->is_out_of_time) break;
  }
  return !merge_peek(merge);
}
