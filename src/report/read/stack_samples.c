#include "src/report/read/stack_samples.h"

#include "src/report/read/read_range.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

// A part that may be inline or interned has its iid in the next field.
enum {
  DATA_FIRST_CONTEXT = 48,
  DEFAULTS_COUNTER = 2,
  DEFAULTS_FOLLOWERS = 3,
  STACK_TASK = 1,
  STACK_EXECUTION = 3,
  STACK_FRAMES = 5,
  STACK_ERROR = 7,
  STACK_COUNTER = 9,
  STACK_WEIGHT = 11,
  STACK_FOLLOWERS = 12,
  STACK_FOLLOWER_WEIGHTS = 14,
  TASK_PID = 2,
  TASK_TID = 3,
  EXECUTION_CPU = 2,
  COUNTER_NAME = 2,
  COUNTER_UNIT = 3,
  COUNTER_MULTIPLIER = 5,
  INLINE_FRAME = 1,
  INLINE_FUNCTION = 1,
  INLINE_FILE = 2,
  INLINE_LINE = 3,
  UNIT_NANOSECONDS = 1,
  UNIT_BYTES = 4,
  MAX_COUNTERS = 32,
};

void stack_samples_deinit(struct stack_samples *samples) {
  interner_deinit(&samples->messages);
  for (int i = 0; i < CONTEXT_COUNT; i++) iid_table_deinit(&samples->tables[i]);
  *samples = (struct stack_samples){0};
}

static uint32_t keep(struct stack_samples *samples, struct profile *profile, struct cursor bytes) {
  return bytes.left ? profile_intern(profile, &samples->messages, bytes.at, bytes.left) : 0;
}

static struct cursor kept(const struct stack_samples *samples, uint32_t id) {
  const struct interned *message = id ? interner_get(&samples->messages, id) : NULL;
  return message ? cursor_over(message->bytes, message->size) : (struct cursor){0};
}

void stack_samples_read_defaults(struct stack_samples *samples, struct profile *profile,
                                 struct cursor defaults) {
  samples->defaults = keep(samples, profile, defaults);
}

void stack_samples_define(struct stack_samples *samples, struct profile *profile,
                          struct cursor data) {
  WIRE_EACH (item, data) {
    uint32_t table = item.number - DATA_FIRST_CONTEXT;
    uint32_t id = table < CONTEXT_COUNT ? keep(samples, profile, item.bytes) : 0;
    if (!id) continue;
    struct wire_field fields[IID + 1];
    wire_collect(item.bytes, fields, COUNT_OF(fields));
    profile->is_out_of_memory |= !iid_table_define(&samples->tables[table], fields[IID].value, id);
  }
}

static struct cursor interned(const struct stack_samples *samples, enum stack_sample_table table,
                              uint64_t iid) {
  return kept(samples, iid_table_get(&samples->tables[table], iid));
}

static struct cursor part_of(const struct stack_samples *samples, enum stack_sample_table table,
                             const struct wire_field *field) {
  return field->bytes.at ? field->bytes : interned(samples, table, field[1].value);
}

static uint32_t read_inline_stack(struct profile *profile, struct cursor stack) {
  AUTO_VECTOR VECTOR(uint32_t) locations = {0};
  WIRE_EACH (frame, stack) {
    if (frame.number != INLINE_FRAME) continue;
    struct wire_field fields[INLINE_LINE + 1];
    wire_collect(frame.bytes, fields, COUNT_OF(fields));
    uint32_t id = profile_add_location(
        profile,
        (struct profile_location){.name = profile_add_text(profile, fields[INLINE_FUNCTION].bytes)
                                              ?: profile_add_name(profile, "[unknown]"),
                                  .file = profile_add_text(profile, fields[INLINE_FILE].bytes),
                                  .line = fields[INLINE_LINE].value});
    profile->is_out_of_memory |= !VECTOR_PUSH(&locations, id);
  }
  return locations.count && !profile->is_out_of_memory
             ? profile_intern(profile, &profile->stacks, locations.items,
                              locations.count * sizeof *locations.items)
             : 0;
}

// The timebase is the first, and its followers come after it.
struct counters {
  struct cursor descriptions[MAX_COUNTERS];
  uint64_t weights[MAX_COUNTERS];
  size_t count, weight_count;
};

static void add_description(struct counters *counters, struct cursor description) {
  if (counters->count < MAX_COUNTERS) counters->descriptions[counters->count++] = description;
}

static void read_followers(const struct stack_samples *samples, struct cursor sample,
                           struct counters *counters) {
  WIRE_EACH (field, sample) {
    if (field.number == STACK_FOLLOWERS) add_description(counters, field.bytes);
    if (field.number <= STACK_FOLLOWERS || field.number > STACK_FOLLOWER_WEIGHTS) continue;
    for (uint64_t number; wire_next_repeated(&field, &number);) {
      if (field.number != STACK_FOLLOWER_WEIGHTS) {
        add_description(counters, interned(samples, CONTEXT_COUNTER, number));
      } else if (counters->weight_count < MAX_COUNTERS) {
        counters->weights[counters->weight_count++] = number;
      }
    }
  }
  bool has_followers = counters->count > 1;
  WIRE_EACH (field, kept(samples, samples->defaults)) {
    if (field.number == DEFAULTS_COUNTER && !counters->descriptions->at)
      *counters->descriptions = field.bytes;
    if (field.number == DEFAULTS_FOLLOWERS && !has_followers)
      add_description(counters, field.bytes);
  }
}

// Adds all the events, and gives the sample the wanted one with its weight.
static void choose_event(struct packet_reader *reader, const struct counters *counters,
                         struct timed_sample *sample) {
  struct profile *profile = reader->profile;
  const char *wanted = reader->options.event;
  for (size_t i = 0; i < counters->count; i++) {
    struct wire_field fields[COUNTER_MULTIPLIER + 1];
    wire_collect(counters->descriptions[i], fields, COUNT_OF(fields));
    uint32_t name = profile_add_text(profile, fields[COUNTER_NAME].bytes)
                        ?: profile_add_name(profile, "samples");
    uint32_t id = profile_add_event(
        profile, (struct profile_event){name, fields[COUNTER_UNIT].value == UNIT_NANOSECONDS,
                                        .is_bytes = fields[COUNTER_UNIT].value == UNIT_BYTES});
    if (sample->key.event || (wanted && strcmp(wanted, profile_text(profile, name)) != 0)) continue;
    sample->key.event = id;
    sample->weight = counters->weights[i] * (fields[COUNTER_MULTIPLIER].value ?: 1);
  }
}

void stack_samples_read(const struct stack_samples *samples, struct packet_reader *reader,
                        struct stack_sample packet) {
  struct profile *profile = reader->profile;
  struct wire_field fields[STACK_WEIGHT + 1], task[TASK_TID + 1], execution[EXECUTION_CPU + 1];
  wire_collect(packet.bytes, fields, COUNT_OF(fields));
  wire_collect(part_of(samples, CONTEXT_TASK, &fields[STACK_TASK]), task, COUNT_OF(task));
  wire_collect(part_of(samples, CONTEXT_EXECUTION, &fields[STACK_EXECUTION]), execution,
               COUNT_OF(execution));
  struct counters counters = {{part_of(samples, CONTEXT_COUNTER, &fields[STACK_COUNTER])},
                              {fields[STACK_WEIGHT].value},
                              1,
                              1};
  struct timed_sample sample = {.cpu = execution[EXECUTION_CPU].value, .time_ns = packet.timestamp};
  read_followers(samples, packet.bytes, &counters);
  choose_event(reader, &counters, &sample);
  uint64_t time_ns = read_range_time(reader, packet.clock, packet.timestamp);
  if (!sample.key.event || !read_range_has(reader, time_ns)) return;
  sample.key.stack = fields[STACK_FRAMES].bytes.at
                         ? read_inline_stack(profile, fields[STACK_FRAMES].bytes)
                         : iid_table_get(packet.stacks, fields[STACK_FRAMES + 1].value);
  profile->skipped += !sample.key.stack && fields[STACK_FRAMES + 1].value;
  if (!sample.key.stack) return;
  int32_t pid = (int32_t)task[TASK_PID].value, tid = (int32_t)task[TASK_TID].value;
  if (reader->options.by_thread)
    sample.key.thread =
        task_names_find(&reader->tasks, profile, packet.sequence_id,
                        pid ?: task_names_pid_of(&reader->tasks, profile, tid), tid ?: pid);
  read_range_add(reader, sample.key, 1, time_ns, 0, sample.weight);
  read_range_count(reader, sample);
  profile->unfinished += fields[STACK_ERROR].number || fields[STACK_ERROR + 1].number;
}
