#include "src/report/read/packet_reader.h"

#include <inttypes.h>
#include <stdio.h>

#include "protos/trace.pb-c.h"
#include "src/base/clock.h"
#include "src/profiling/symbols/demangle.h"
#include "src/profiling/waits/time_counters.h"
#include "src/report/model/label_sets.h"
#include "src/report/read/event_fields.h"
#include "src/report/read/read_range.h"
#include "src/report/read/sequence.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

enum { KERNEL_MODE = 1, MAX_LINES = 256, MAX_HEAP_INTERVALS = 100 };

static void forget_tasks(struct packet_reader *reader, uint32_t labels) {
  task_names_deinit(&reader->tasks);
  reader->tasks.labels = labels;
  wait_reader_reset(&reader->waits);
  reader->waits.most_spans = reader->options.most_spans;
}

void packet_reader_next_file(struct packet_reader *reader, bool is_continued, uint64_t offset_ns) {
  struct sequence *sequence;
  HASH_MAP_EACH (sequence, &reader->sequences) sequence_deinit(sequence);
  hash_map_free_all(&reader->sequences);
  memset(reader->starts_ns, 0, sizeof reader->starts_ns);
  reader->offset_ns = offset_ns;
  reader->file_length_ns = reader->latest_ns = 0;
  if (reader->labels) label_set_note_recording(reader->profile, reader->labels);
  reader->labels = 0;
  if (!is_continued) forget_tasks(reader, 0);
}

void packet_reader_deinit(struct packet_reader *reader) {
  packet_reader_next_file(reader, false, 0);
}

static void read_clocks(struct packet_reader *reader, struct cursor bytes) {
  AUTO_MESSAGE Pb__ClockSnapshot *snapshot = pb__clock_snapshot__unpack(NULL, bytes.left, bytes.at);
  reader->waits.part++;
  for (size_t i = 0; snapshot && i < snapshot->n_clocks; i++) {
    uint32_t clock = snapshot->clocks[i]->clock_id;
    if (clock < COUNT_OF(reader->starts_ns) && !reader->starts_ns[clock])
      reader->starts_ns[clock] = snapshot->clocks[i]->timestamp;
  }
}

static bool find_clocks(void *context, struct cursor packet) {
  struct packet_reader *reader = context;
  WIRE_EACH (field, packet)
    if (field.number == PACKET_CLOCK_SNAPSHOT) read_clocks(reader, field.bytes);
  return !reader->starts_ns[PB__TRACE_CLOCK__BOOTTIME];
}

struct trace_start packet_reader_peek_start(int fd) {
  struct packet_reader reader = {0};
  trace_stream_peek(fd, find_clocks, &reader);
  return (struct trace_start){reader.starts_ns[PB__TRACE_CLOCK__BOOTTIME],
                              reader.starts_ns[PB__TRACE_CLOCK__REALTIME]};
}

// Each sequence repeats its labels. Two hosts' files may overlap in time, and share no process.
static void read_attributes(struct packet_reader *reader, struct cursor attributes) {
  struct profile *profile = reader->profile;
  WIRE_EACH (item, attributes) {
    struct wire_field fields[ATTRIBUTE_TEXT + 1];
    wire_collect(item.bytes, fields, COUNT_OF(fields));
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, (int64_t)fields[ATTRIBUTE_NUMBER].value);
    struct label label = {.key = profile_add_text(profile, fields[ATTRIBUTE_KEY].bytes)};
    label.value = fields[ATTRIBUTE_NUMBER].number
                      ? profile_add_name(profile, number)
                      : profile_add_text(profile, fields[ATTRIBUTE_TEXT].bytes);
    reader->labels = label_set_with(profile, reader->labels, label);
  }
  if (strcmp(label_set_value(profile, reader->labels, HOST_LABEL),
             label_set_value(profile, reader->tasks.labels, HOST_LABEL)) != 0 &&
      reader->tasks.labels)
    forget_tasks(reader, 0);
  reader->tasks.labels = reader->labels;
}

static void read_symbols(struct profile *profile, struct cursor bytes) {
  AUTO_MESSAGE Pb__ModuleSymbols *symbols = pb__module_symbols__unpack(NULL, bytes.left, bytes.at);
  if (!symbols) return;
  AUTO_BUFFER struct buffer scratch = {0};
  struct profile_module module = {profile_add_name(profile, symbols->path), 0};
  module.build_id =
      sequence_read_build_id(profile, cursor_over(symbols->build_id.data, symbols->build_id.len));
  struct profile_place place = {interner_find(&profile->modules, &module, sizeof module), 0};
  for (size_t i = 0; place.module && i < symbols->n_address_symbols; i++) {
    const Pb__AddressSymbols *address = symbols->address_symbols[i];
    struct profile_line lines[MAX_LINES];
    size_t count = MIN(address->n_lines, MAX_LINES);
    for (size_t j = 0; j < count; j++) {
      const Pb__Line *line = address->lines[j];
      lines[j] = (struct profile_line){
          profile_add_name(profile, demangle(line->function_name ?: "", &scratch)),
          profile_add_name(profile, line->source_file_name), line->line_number, line->start_line};
    }
    place.address = address->address;
    profile_set_lines(profile, place, lines, count);
  }
}

struct packet {
  uint64_t timestamp;
  uint32_t clock;
  uint32_t sequence_id;
  uint32_t flags;
  bool follows_loss;
  bool is_first;
  struct cursor defaults;
  struct cursor interned;
  struct cursor sample;
  struct cursor stack_sample;
  struct cursor heap;
  struct cursor names;
  struct cursor event;
  bool is_service_event;
};

static uint32_t clock_of(const struct sequence *sequence, const struct packet *packet) {
  return packet->clock ?: sequence->clock ?: PB__TRACE_CLOCK__BOOTTIME;
}

static uint32_t find_thread(struct packet_reader *reader, const struct packet *packet, uint64_t pid,
                            uint64_t tid, bool is_task) {
  if (!reader->options.by_thread) return 0;
  if (is_task)
    return task_names_find_tasks(&reader->tasks, reader->profile, packet->sequence_id,
                                 (int32_t)pid);
  return task_names_find(&reader->tasks, reader->profile, packet->sequence_id, (int32_t)pid,
                         (int32_t)tid);
}

// A stop is written once for each period that it stands for. The few that stand for very many come
// from a stall or a rest, and say nothing of the others.
static void count_repeats(struct packet_reader *reader, uint64_t tid, uint64_t timestamp,
                          bool is_whole) {
  enum { MOST_COPIES = 5, MANY_COPIES = 20 };
  struct sample_run *run = &reader->run;
  if (run->tid != tid || run->timestamp != timestamp)
    *run = (struct sample_run){tid, .timestamp = timestamp};
  if (run->count < MOST_COPIES) reader->profile->repeats += 2 * run->count;
  reader->profile->copies_of_rare_stops += ++run->count > MANY_COPIES && is_whole;
}

// Its time in the run queue has a total of its own. Returns the weight that is in the range.
static uint64_t add_wait(struct packet_reader *reader, const struct wait_sample *sample) {
  uint64_t queued_ns = MIN(sample->own.queued_ns, sample->weight), added_ns = 0, samples = 1;
  for (int is_tail = 0; is_tail <= (queued_ns > 0); is_tail++) {
    struct profile_key key = sample->key;
    uint64_t end_ns = sample->time_ns - (is_tail ? 0 : MIN(queued_ns, sample->time_ns));
    uint64_t length_ns = is_tail ? queued_ns : sample->weight - queued_ns;
    if (!read_range_cut(reader, &end_ns, &length_ns)) continue;
    if (is_tail) key.reason = REASON_RUN_QUEUE;
    uint32_t total = read_range_add(reader, key, samples, end_ns, length_ns, length_ns);
    if (total) wait_reader_take_part(&reader->waits, reader->profile, sample, total, length_ns);
    added_ns += length_ns;
    samples = 0;
  }
  return added_ns;
}

// The same for tasks, which have all had their stack for the same time.
static uint64_t add_tasks(struct packet_reader *reader, const struct wait_sample *sample) {
  uint64_t count = sample->own.task_count, end_ns = sample->time_ns;
  uint64_t length_ns = sample->weight / count;
  read_range_cut(reader, &end_ns, &length_ns);
  uint32_t id = read_range_add(reader, sample->key, 1, end_ns, length_ns, count * length_ns);
  struct profile_total *total = id ? &reader->profile->totals.items[id - 1] : NULL;
  if (total) total->longest = MAX(total->longest, count);
  return count * length_ns;
}

static void add_sample(struct packet_reader *reader, const struct sequence *sequence,
                       const struct packet *packet, const uint64_t *values,
                       struct wait_sample *sample) {
  struct profile *profile = reader->profile;
  struct profile_key *key = &sample->key;
  uint64_t skip_reason = values[SAMPLE_SKIP_REASON], weight = sample->weight;
  if (skip_reason == PB__SKIP_REASON__OUT_OF_SCOPE) return;
  uint64_t time_ns = sample->time_ns =
      read_range_time(reader, clock_of(sequence, packet), packet->timestamp);
  uint64_t length_ns = weight / MAX(sample->own.task_count, 1);
  if (key->reason ? !read_range_cut(reader, &time_ns, &length_ns)
                  : !read_range_has(reader, time_ns))
    return;
  profile->skipped += skip_reason || (values[SAMPLE_CALLSTACK] && !key->stack);
  if (skip_reason || !key->stack) return;
  key->thread = find_thread(reader, packet, values[SAMPLE_PID], sample->tid, key->is_task);
  if (profile_event(profile, key->event)->has_waits && !key->is_task)
    wait_reader_follow(&reader->waits, profile, sample);
  if (sequence->is_wall && !length_ns) return;
  if (key->reason) {
    weight = key->is_task ? add_tasks(reader, sample) : add_wait(reader, sample);
  } else {
    read_range_add(reader, *key, 1, time_ns, 0, weight);
    count_repeats(reader, sample->tid, packet->timestamp, !values[SAMPLE_UNWIND_ERROR]);
  }
  struct timed_sample timed = {*key, values[SAMPLE_CPU], sequence->fields,
                               packet->timestamp - (sample->time_ns - time_ns), weight};
  read_range_count(reader, timed);
  profile->kernel_samples += values[SAMPLE_CPU_MODE] == KERNEL_MODE;
  profile->unfinished += values[SAMPLE_UNWIND_ERROR] != 0;
}

static void take_own_field(struct own_fields *own, struct wire_field field) {
  own->has_count |= field.number == SAMPLE_WAIT_COUNT;
  if (field.number == SAMPLE_WAIT_COUNT) own->wait_count = field.value;
  if (field.number == SAMPLE_REASON) own->reason = MIN(field.value, REASON_OTHER);
  if (field.number == SAMPLE_QUEUED_NS) own->queued_ns = field.value;
  if (field.number == SAMPLE_LENGTH_NS) own->length_ns = field.value;
  if (field.number == SAMPLE_AWAKE_NS) own->awake_ns = field.value;
  if (field.number == SAMPLE_WAKER && field.value < WAKER_COUNT) own->waker = field.value;
  if (field.number == SAMPLE_WOKEN_TID) own->woken_tid = (int32_t)field.value;
  if (field.number == SAMPLE_TASK_COUNT) own->task_count = field.value;
}

// Tells a wait from a running sample, a waker and tasks. False if it adds no weight of its own.
static bool sort_sample(struct packet_reader *reader, struct sequence *sequence,
                        const struct packet *packet, const uint64_t *values, const uint64_t *times,
                        struct wait_sample *sample) {
  struct profile *profile = reader->profile;
  struct profile_key *key = &sample->key;
  uint64_t cpu = (uint32_t)values[SAMPLE_CPU];
  bool is_waiting = !sequence->is_wall ||
                    sequence_weigh(sequence, profile, 1ULL << 32 | cpu, times[TIME_WAITING]);
  if (sample->own.woken_tid) {
    key->thread = find_thread(reader, packet, values[SAMPLE_PID], sample->tid, false);
    wait_reader_take_waker(&reader->waits, profile, sample);
    return false;
  }
  key->is_task = sample->own.task_count != 0;
  if (key->is_task)
    sample->weight = sequence_weigh(sequence, profile, 2ULL << 32 | cpu, times[TIME_OF_TASKS]);
  key->reason = sample->own.reason;
  if (!key->reason && (is_waiting || key->is_task))
    key->reason = wait_reader_guess_reason(&reader->waits, profile, key->stack);
  return !key->is_task || !sequence->counter_index;
}

static void read_sample(struct packet_reader *reader, struct sequence *sequence,
                        const struct packet *packet) {
  struct profile *profile = reader->profile;
  uint64_t values[SAMPLE_FIELD_COUNT] = {0}, times[TIME_OF_TASKS + 1] = {0}, follower = 0;
  struct wait_sample sample = {.timestamp = packet->timestamp};
  WIRE_EACH (field, packet->sample) {
    if (field.number == SAMPLE_FOLLOWER_COUNTS) {
      if (++follower < COUNT_OF(times)) times[follower] = field.value;
      if (follower != sequence->counter_index) continue;
    }
    if (field.number < SAMPLE_FIELD_COUNT) values[field.number] = field.value;
    if (field.number >= SAMPLE_WAIT_COUNT) take_own_field(&sample.own, field);
  }
  if (values[SAMPLE_RECORDS_LOST]) {
    profile->lost += values[SAMPLE_RECORDS_LOST];
    if (!sequence->event || !profile_event(profile, sequence->event)->has_waits)
      sequence_note_gap(sequence);
    return;
  }
  uint32_t stack =
      iid_table_get(&sequence->tables[SCOPE_SEQUENCE][TABLE_STACKS], values[SAMPLE_CALLSTACK]);
  if (stack && !sequence->has_defaults)
    sequence_choose_event(sequence, profile, NULL, reader->options.event);
  if (!sequence->event) return;
  uint64_t count = values[sequence->counter_index ? SAMPLE_FOLLOWER_COUNTS : SAMPLE_TIMEBASE_COUNT];
  sample.key = (struct profile_key){stack, .event = sequence->event};
  sample.tid = values[SAMPLE_TID];
  sample.weight = sequence_weigh(sequence, profile, (uint32_t)values[SAMPLE_CPU], count);
  if (!profile_event(profile, sequence->event)->has_waits ||
      sort_sample(reader, sequence, packet, values, times, &sample))
    add_sample(reader, sequence, packet, values, &sample);
  sequence->fields = 0;
}

static void read_heap(struct packet_reader *reader, struct sequence *sequence,
                      const struct packet *packet) {
  AUTO_MESSAGE Pb__HeapPacket *part =
      pb__heap_packet__unpack(NULL, packet->heap.left, packet->heap.at);
  if (!part) return;
  // A dump comes a little after its time, and users ask for that round time.
  uint64_t time_ns = read_range_time(reader, clock_of(sequence, packet), packet->timestamp);
  read_range_has(reader, time_ns);  // For the duration.
  bool is_wanted = read_range_has(reader, time_ns - MIN(time_ns / 20, 50 * NS_PER_MS));
  for (size_t i = 0; i < part->n_dumps; i++) {
    uint64_t pid = part->dumps[i]->pid;
    heap_dumps_add(&sequence->heap, reader->profile, part->dumps[i],
                   find_thread(reader, packet, pid, pid, false), is_wanted);
  }
  sequence_define(sequence, SCOPE_DUMP, reader->profile, packet->heap);
  reader->profile->lacks_heap_dumps |= !sequence->has_state && part->index;
  if (part->is_continued) return;
  const struct read_options *options = &reader->options;
  uint32_t *intervals = &reader->profile->timeline.max_intervals;
  *intervals =
      *intervals ?: MIN(options->timeline_intervals ?: options->heap_intervals, MAX_HEAP_INTERVALS);
  struct heap_moment moment = {MIN(time_ns - MIN(options->from_ns, time_ns), reader->profile->duration_ns),
                               options->times_all_measures ? NULL : options->event ?: "space"};
  uint64_t left_out = heap_dumps_commit(&sequence->heap, reader->profile,
                                        &sequence->tables[SCOPE_DUMP][TABLE_STACKS],
                                        &sequence->tables[SCOPE_SEQUENCE][TABLE_STACKS], moment);
  if (sequence->has_state) reader->profile->skipped += left_out;
  sequence_forget(sequence, SCOPE_DUMP);
}

static struct sequence *find_sequence(struct packet_reader *reader, uint32_t id) {
  struct sequence *sequence = hash_map_get(&reader->sequences, id);
  if (sequence) return sequence;
  sequence = calloc(1, sizeof *sequence);
  if (sequence && hash_map_put(&reader->sequences, id, sequence)) return sequence;
  free(sequence);
  reader->profile->is_out_of_memory = true;
  return NULL;
}

static void apply_to_sequence(struct packet_reader *reader, struct sequence *sequence,
                              const struct packet *packet) {
  if (packet->follows_loss) sequence_note_gap(sequence);
  if (packet->is_first) sequence->counts_from_zero = true;
  if (packet->flags & PB__SEQUENCE_FLAG__STATE_CLEARED) {
    sequence_forget(sequence, SCOPE_SEQUENCE);
    sequence->has_state = true;
  } else if (packet->follows_loss) {
    sequence->has_state = false;
  }
  if (packet->defaults.at)
    sequence_read_defaults(sequence, reader->profile, packet->defaults, reader->options.event);
  if (!sequence->has_state && (packet->flags & PB__SEQUENCE_FLAG__NEEDS_STATE)) {
    reader->profile->skipped += packet->sample.at || packet->stack_sample.at;
    reader->profile->lacks_heap_dumps |= packet->heap.at != NULL;
    sequence_note_gap(sequence);
    return;
  }
  if (packet->interned.at && sequence->has_state)
    sequence_define(sequence, SCOPE_SEQUENCE, reader->profile, packet->interned);
  if (packet->event.at && reader->options.keeps_samples)
    sequence->fields = event_fields_read(reader->profile, packet->event);
  if (packet->sample.at) read_sample(reader, sequence, packet);
  if (packet->stack_sample.at)
    stack_samples_read(
        &sequence->stack_samples, reader,
        (struct stack_sample){packet->stack_sample, &sequence->tables[SCOPE_SEQUENCE][TABLE_STACKS],
                              packet->sequence_id, clock_of(sequence, packet), packet->timestamp});
  if (packet->heap.at) read_heap(reader, sequence, packet);
}

// False if it is none of those that every sample's packet has.
static bool take_usual_field(struct packet *packet, const struct wire_field *field) {
  if (field->number == PACKET_SEQUENCE_FLAGS) return packet->flags |= field->value, true;
  if (field->number == PACKET_TIMESTAMP) return packet->timestamp = field->value, true;
  if (field->number == PACKET_PERF_SAMPLE) return packet->sample = field->bytes, true;
  if (field->number == PACKET_SEQUENCE_ID) return packet->sequence_id = field->value, true;
  return false;
}

bool packet_reader_visit(void *context, struct cursor bytes) {
  struct packet_reader *reader = context;
  struct packet packet = {0};
  for (struct wire_field field; wire_next(&bytes, &field);) {
    if (take_usual_field(&packet, &field)) continue;
    if (field.number == PACKET_CLOCK) packet.clock = field.value;
    if (field.number == PACKET_STATE_CLEARED && field.value)
      packet.flags |= PB__SEQUENCE_FLAG__STATE_CLEARED;
    if (field.number == PACKET_PREVIOUS_DROPPED) packet.follows_loss = field.value;
    if (field.number == PACKET_FIRST_ON_SEQUENCE) packet.is_first = field.value;
    if (field.number == PACKET_DEFAULTS) packet.defaults = field.bytes;
    if (field.number == PACKET_INTERNED_DATA) packet.interned = field.bytes;
    if (field.number == PACKET_TRACK_EVENT) packet.event = field.bytes;
    if (field.number == PACKET_HEAP) packet.heap = field.bytes;
    if (field.number == PACKET_STACK_SAMPLE) packet.stack_sample = field.bytes;
    if (field.number == PACKET_ATTRIBUTES) read_attributes(reader, field.bytes);
    if (field.number == PACKET_CLOCK_SNAPSHOT) read_clocks(reader, field.bytes);
    if (field.number == PACKET_MODULE_SYMBOLS) read_symbols(reader->profile, field.bytes);
    if (field.number == PACKET_PROCESS_TREE) packet.names = field.bytes;
    packet.is_service_event |= field.number == PACKET_SERVICE_EVENT;
  }
  if (packet.names.at && reader->options.by_thread)
    task_names_read(&reader->tasks, reader->profile, packet.sequence_id, packet.names);
  uint64_t start_ns = reader->starts_ns[PB__TRACE_CLOCK__BOOTTIME];
  if (packet.is_service_event && start_ns && packet.timestamp > start_ns)
    reader->file_length_ns = MAX(reader->file_length_ns, packet.timestamp - start_ns);
  struct sequence *sequence = bytes.failed ? NULL : find_sequence(reader, packet.sequence_id);
  if (sequence) apply_to_sequence(reader, sequence, &packet);
  return !bytes.failed;
}
