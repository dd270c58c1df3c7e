#include "src/report/packet_reader.h"

#include "protos/trace.pb-c.h"
#include "src/profiling/symbols/demangle.h"
#include "src/report/sequence.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

enum { KERNEL_MODE = 1, MAX_LINES = 256 };

void packet_reader_deinit(struct packet_reader *reader) {
  struct sequence *sequence;
  HASH_MAP_EACH (sequence, &reader->sequences) sequence_deinit(sequence);
  hash_map_free_all(&reader->sequences);
  hash_map_deinit(&reader->processes);
  hash_map_deinit(&reader->threads);
}

static uint32_t add_name(struct profile *profile, const char *name) {
  return name ? profile_add_text(profile, cursor_over(name, strlen(name))) : 0;
}

static uint32_t start_task(struct packet_reader *reader, struct hash_map *present,
                           struct profile_task task) {
  uint32_t id = profile_add_task(reader->profile, task);
  reader->profile->is_out_of_memory |= id && !hash_map_put_id(present, task.id, id);
  return id;
}

// A name may come after the samples. Another name for a process means that it ran another program.
static uint32_t find_process(struct packet_reader *reader, int32_t pid, uint32_t name) {
  uint32_t id = hash_map_get_id(&reader->processes, pid);
  struct profile_task *process = id ? profile_task(reader->profile, id) : NULL;
  if (!process || (name && process->name && process->name != name)) {
    return start_task(reader, &reader->processes, (struct profile_task){pid, .name = name});
  }
  if (name) process->name = name;
  return id;
}

static uint32_t find_thread(struct packet_reader *reader, int32_t pid, int32_t tid, uint32_t name) {
  uint32_t id = hash_map_get_id(&reader->threads, tid), process = find_process(reader, pid, 0);
  struct profile_task *thread = id ? profile_task(reader->profile, id) : NULL;
  if (!process) return 0;
  if (!thread || thread->process != process)
    return start_task(reader, &reader->threads,
                      (struct profile_task){tid, name, .process = process});
  if (name) thread->name = name;
  return id;
}

static uint32_t add_arguments(struct profile *profile, const Pb__Process *process) {
  AUTO_BUFFER struct buffer text = {0};
  for (size_t i = 1; i < process->n_cmdline; i++) {
    buffer_append(&text, " ", i > 1);
    buffer_append(&text, process->cmdline[i], strlen(process->cmdline[i]));
  }
  return profile_add_text(profile, cursor_over(text.data, text.size));
}

static void read_names(struct packet_reader *reader, struct cursor bytes) {
  AUTO_MESSAGE Pb__ProcessTree *tree = pb__process_tree__unpack(NULL, bytes.left, bytes.at);
  for (size_t i = 0; tree && i < tree->n_processes; i++) {
    const Pb__Process *process = tree->processes[i];
    uint32_t id = process->n_cmdline ? find_process(reader, process->pid,
                                                    add_name(reader->profile, process->cmdline[0]))
                                     : 0;
    if (id) profile_task(reader->profile, id)->command = add_arguments(reader->profile, process);
  }
  for (size_t i = 0; tree && i < tree->n_threads; i++) {
    const Pb__Thread *thread = tree->threads[i];
    find_thread(reader, thread->tgid, thread->tid, add_name(reader->profile, thread->name));
  }
}

static void read_clocks(struct packet_reader *reader, struct cursor bytes) {
  AUTO_MESSAGE Pb__ClockSnapshot *snapshot = pb__clock_snapshot__unpack(NULL, bytes.left, bytes.at);
  for (size_t i = 0; snapshot && i < snapshot->n_clocks; i++) {
    uint32_t clock = snapshot->clocks[i]->clock_id;
    if (clock < COUNT_OF(reader->starts_ns) && !reader->starts_ns[clock])
      reader->starts_ns[clock] = snapshot->clocks[i]->timestamp;
  }
}

static void read_symbols(struct profile *profile, struct cursor bytes) {
  AUTO_MESSAGE Pb__ModuleSymbols *symbols = pb__module_symbols__unpack(NULL, bytes.left, bytes.at);
  if (!symbols) return;
  AUTO_BUFFER struct buffer scratch = {0};
  struct profile_module module = {add_name(profile, symbols->path), 0};
  module.build_id =
      sequence_read_build_id(profile, cursor_over(symbols->build_id.data, symbols->build_id.len));
  struct profile_place place = {interner_find(&profile->modules, &module, sizeof module), 0};
  for (size_t i = 0; place.module && i < symbols->n_address_symbols; i++) {
    const Pb__AddressSymbols *address = symbols->address_symbols[i];
    struct profile_line lines[MAX_LINES];
    size_t count = MIN(address->n_lines, MAX_LINES);
    for (size_t j = 0; j < count; j++) {
      const Pb__Line *line = address->lines[j];
      lines[j] =
          (struct profile_line){add_name(profile, demangle(line->function_name ?: "", &scratch)),
                                add_name(profile, line->source_file_name), line->line_number};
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
  struct cursor heap;
};

// Takes a time since the start of the trace.
static void note_time(struct packet_reader *reader, uint64_t time_ns) {
  uint64_t from_ns = reader->options.from_ns,
           epoch_ns = reader->starts_ns[PB__TRACE_CLOCK__REALTIME];
  uint64_t end_ns = MAX(from_ns, MIN(time_ns, reader->options.to_ns ?: time_ns));
  reader->profile->started_at_ns = epoch_ns ? epoch_ns + from_ns : 0;
  reader->profile->duration_ns = MAX(reader->profile->duration_ns, end_ns - from_ns);
}

// Since the start of the trace.
static uint64_t time_of(struct packet_reader *reader, const struct sequence *sequence,
                        const struct packet *packet) {
  uint32_t clock = packet->clock ?: sequence->clock ?: PB__TRACE_CLOCK__BOOTTIME;
  uint64_t *start_ns = &reader->starts_ns[clock < COUNT_OF(reader->starts_ns) ? clock : 0];
  if (!*start_ns) *start_ns = packet->timestamp;
  return packet->timestamp - MIN(*start_ns, packet->timestamp);
}

static bool is_in_range(struct packet_reader *reader, const struct sequence *sequence,
                        const struct packet *packet) {
  uint64_t time_ns = time_of(reader, sequence, packet);
  note_time(reader, time_ns);
  return time_ns >= reader->options.from_ns &&
         (!reader->options.to_ns || time_ns < reader->options.to_ns);
}

static void read_sample(struct packet_reader *reader, struct sequence *sequence,
                        const struct packet *packet) {
  struct profile *profile = reader->profile;
  uint64_t values[SAMPLE_FIELD_COUNT] = {0}, follower = 0, last_count = 0;
  WIRE_EACH (field, packet->sample) {
    if (field.number == SAMPLE_FOLLOWER_COUNTS) last_count = field.value;
    if (field.number == SAMPLE_FOLLOWER_COUNTS && ++follower != sequence->counter_index) continue;
    if (field.number < SAMPLE_FIELD_COUNT) values[field.number] = field.value;
  }
  if (values[SAMPLE_RECORDS_LOST]) {
    profile->lost += values[SAMPLE_RECORDS_LOST];
    if (!sequence->event || !profile->events.items[sequence->event - 1].has_waits)
      sequence_note_gap(sequence);
    return;
  }
  if (!sequence->event) return;
  uint64_t count = values[sequence->counter_index ? SAMPLE_FOLLOWER_COUNTS : SAMPLE_TIMEBASE_COUNT];
  uint64_t weight = sequence_weigh(sequence, profile, values[SAMPLE_CPU], count);
  struct profile_key key = {
      hash_map_get_id(&sequence->tables[TABLE_STACKS], values[SAMPLE_CALLSTACK]), 0,
      sequence->event, profile->events.items[sequence->event - 1].has_waits};
  if (sequence->is_wall)
    key.is_waiting = sequence_weigh(sequence, profile, ~values[SAMPLE_CPU], last_count) != 0;
  uint64_t skip_reason = values[SAMPLE_SKIP_REASON];
  if (skip_reason == PB__SKIP_REASON__OUT_OF_SCOPE || !is_in_range(reader, sequence, packet))
    return;
  profile->skipped += skip_reason || (values[SAMPLE_CALLSTACK] && !key.stack);
  if (skip_reason || !key.stack || (sequence->is_wall && !weight)) return;
  if (reader->options.by_thread)
    key.thread = find_thread(reader, (int32_t)values[SAMPLE_PID], (int32_t)values[SAMPLE_TID], 0);
  uint32_t total = profile_add_sample(profile, key, 1, weight);
  if (total && reader->options.timeline_intervals) {
    profile->timeline.max_intervals = reader->options.timeline_intervals;
    uint64_t time_ns = time_of(reader, sequence, packet) - reader->options.from_ns;
    profile->is_out_of_memory |=
        !timeline_add(&profile->timeline, total, time_ns, key.is_waiting ? weight : 0, weight);
  }
  if (reader->options.samples)
    profile->is_out_of_memory |=
        !VECTOR_PUSH(reader->options.samples,
                     (struct timed_sample){key, values[SAMPLE_CPU], packet->timestamp, weight});
  profile->samples++;
  profile->kernel_samples += values[SAMPLE_CPU_MODE] == KERNEL_MODE;
  profile->unfinished += values[SAMPLE_UNWIND_ERROR] != 0;
}

static void read_heap(struct packet_reader *reader, struct sequence *sequence,
                      const struct packet *packet) {
  AUTO_MESSAGE Pb__HeapPacket *part =
      pb__heap_packet__unpack(NULL, packet->heap.left, packet->heap.at);
  if (!part) return;
  for (size_t i = 0; i < part->n_dumps; i++) {
    int32_t pid = (int32_t)part->dumps[i]->pid;
    heap_dumps_add(&sequence->heap, reader->profile, part->dumps[i],
                   reader->options.by_thread ? find_thread(reader, pid, pid, 0) : 0,
                   is_in_range(reader, sequence, packet));
  }
  sequence_read_dump_definitions(sequence, reader->profile, packet->heap);
  reader->profile->lacks_heap_dumps |= !sequence->has_state && part->index;
  if (part->is_continued) return;
  uint64_t left_out =
      heap_dumps_commit(&sequence->heap, reader->profile, &sequence->dump_tables[TABLE_STACKS],
                        &sequence->tables[TABLE_STACKS]);
  if (sequence->has_state) reader->profile->skipped += left_out;
  sequence_end_dump(sequence);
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
    sequence_forget_interned(sequence);
    sequence->has_state = true;
  } else if (packet->follows_loss) {
    sequence->has_state = false;
  }
  if (packet->defaults.at)
    sequence_read_defaults(sequence, reader->profile, packet->defaults, reader->options.event);
  if (!sequence->has_state && (packet->flags & PB__SEQUENCE_FLAG__NEEDS_STATE)) {
    reader->profile->skipped += packet->sample.at != NULL;
    reader->profile->lacks_heap_dumps |= packet->heap.at != NULL;
    sequence_note_gap(sequence);
    return;
  }
  if (packet->interned.at && sequence->has_state)
    sequence_read_interned(sequence, reader->profile, packet->interned);
  if (packet->sample.at) read_sample(reader, sequence, packet);
  if (packet->heap.at) read_heap(reader, sequence, packet);
}

bool packet_reader_visit(void *context, struct cursor bytes) {
  struct packet_reader *reader = context;
  struct packet packet = {0};
  for (struct wire_field field; wire_next(&bytes, &field);) {
    if (field.number == PACKET_TIMESTAMP) packet.timestamp = field.value;
    if (field.number == PACKET_CLOCK) packet.clock = field.value;
    if (field.number == PACKET_SEQUENCE_ID) packet.sequence_id = field.value;
    if (field.number == PACKET_SEQUENCE_FLAGS) packet.flags |= field.value;
    if (field.number == PACKET_STATE_CLEARED && field.value)
      packet.flags |= PB__SEQUENCE_FLAG__STATE_CLEARED;
    if (field.number == PACKET_PREVIOUS_DROPPED) packet.follows_loss = field.value;
    if (field.number == PACKET_FIRST_ON_SEQUENCE) packet.is_first = field.value;
    if (field.number == PACKET_DEFAULTS) packet.defaults = field.bytes;
    if (field.number == PACKET_INTERNED_DATA) packet.interned = field.bytes;
    if (field.number == PACKET_PERF_SAMPLE) packet.sample = field.bytes;
    if (field.number == PACKET_HEAP) packet.heap = field.bytes;
    if (field.number == PACKET_CLOCK_SNAPSHOT) read_clocks(reader, field.bytes);
    if (field.number == PACKET_MODULE_SYMBOLS) read_symbols(reader->profile, field.bytes);
    if (field.number == PACKET_PROCESS_TREE && reader->options.by_thread)
      read_names(reader, field.bytes);
  }
  struct sequence *sequence = bytes.failed ? NULL : find_sequence(reader, packet.sequence_id);
  if (sequence) apply_to_sequence(reader, sequence, &packet);
  return !bytes.failed;
}
