#include "src/report/read/sequence.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "protos/trace.pb-c.h"
#include "src/base/clock.h"
#include "src/profiling/symbols/demangle.h"
#include "src/profiling/waits/time_counters.h"
#include "src/tracing/event_names.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

enum { FIELD_LIMIT = 20 };  // Above all in these two lists.

static const uint8_t data_fields[TABLE_COUNT] = {
    [TABLE_NAMES] = 5,  [TABLE_PATHS] = 17, [TABLE_BUILD_IDS] = 16, [TABLE_MAPPINGS] = 19,
    [TABLE_FRAMES] = 6, [TABLE_STACKS] = 7, [TABLE_SOURCES] = 18,
};

static const uint8_t dump_fields[TABLE_COUNT] = {
    [TABLE_NAMES] = HEAP_PACKET_STRINGS,     [TABLE_PATHS] = HEAP_PACKET_STRINGS,
    [TABLE_BUILD_IDS] = HEAP_PACKET_STRINGS, [TABLE_MAPPINGS] = HEAP_PACKET_MAPPINGS,
    [TABLE_FRAMES] = HEAP_PACKET_FRAMES,     [TABLE_STACKS] = HEAP_PACKET_CALLSTACKS,
    [TABLE_SOURCES] = HEAP_PACKET_STRINGS,
};

struct reading {
  struct iid_table *tables;
  struct profile *profile;
  struct buffer scratch;
  uint64_t iid;
};

void sequence_forget(struct sequence *sequence, enum sequence_scope scope) {
  for (size_t i = 0; i < TABLE_COUNT; i++) iid_table_deinit(&sequence->tables[scope][i]);
  if (scope == SCOPE_SEQUENCE) stack_samples_deinit(&sequence->stack_samples);
}

void sequence_deinit(struct sequence *sequence) {
  for (int scope = 0; scope < SCOPE_COUNT; scope++) sequence_forget(sequence, scope);
  hash_map_free_all(&sequence->counts);
  heap_dumps_deinit(&sequence->heap);
}

static uint32_t id_of(const struct reading *reading, enum sequence_table table, uint64_t iid) {
  return iid_table_get(&reading->tables[table], iid);
}

uint32_t sequence_read_build_id(struct profile *profile, struct cursor bytes) {
  bool is_stand_in =
      bytes.left == strlen(STAND_IN_BUILD_ID) && !memcmp(bytes.at, STAND_IN_BUILD_ID, bytes.left);
  return bytes.left && !is_stand_in
             ? profile_intern(profile, &profile->strings, bytes.at, bytes.left)
             : 0;
}

static uint32_t read_string(struct reading *reading, enum sequence_table table,
                            struct cursor item) {
  struct profile *profile = reading->profile;
  struct wire_field fields[STRING_TEXT + 1];
  wire_collect(item, fields, COUNT_OF(fields));
  struct cursor text = fields[STRING_TEXT].bytes;
  reading->iid = fields[IID].value;
  if (table == TABLE_BUILD_IDS) return sequence_read_build_id(profile, text);
  uint32_t id = profile_add_text(profile, text);
  if (table != TABLE_NAMES) return id;
  // Perfetto's producer leaves names mangled.
  const char *name = profile_text(profile, id), *readable = demangle(name, &reading->scratch);
  return readable == name ? id : profile_add_name(profile, readable);
}

static uint32_t read_mapping(struct reading *reading, struct cursor item) {
  struct profile_module module = {0};
  struct profile_segment code = {0};
  struct buffer *path = &reading->scratch;
  WIRE_EACH (field, item) {
    if (field.number == IID) reading->iid = field.value;
    if (field.number == MAPPING_BUILD_ID)
      module.build_id = id_of(reading, TABLE_BUILD_IDS, field.value);
    if (field.number == MAPPING_CODE_ADDRESS) code.address = field.value;
    if (field.number == MAPPING_CODE_BYTES) code.bytes = field.value;
    if (field.number == MAPPING_CODE_OFFSET) code.offset = field.value;
    if (field.number != MAPPING_PATH || path->size > PATH_MAX) continue;
    const char *part = profile_text(reading->profile, id_of(reading, TABLE_PATHS, field.value));
    buffer_append(path, "/", *part != '/');
    buffer_append(path, part, strlen(part));
  }
  module.path = profile_add_text(reading->profile, cursor_over(path->data, path->size));
  uint32_t id =
      profile_intern(reading->profile, &reading->profile->modules, &module, sizeof module);
  if (id && code.bytes) hash_map_put_copy(&reading->profile->segments, id, &code, sizeof code);
  return id;
}

static uint32_t read_frame(struct reading *reading, struct cursor item) {
  struct profile *profile = reading->profile;
  struct profile_location location = {0};
  WIRE_EACH (field, item) {
    if (field.number == IID) reading->iid = field.value;
    if (field.number == FRAME_NAME) location.name = id_of(reading, TABLE_NAMES, field.value);
    if (field.number == FRAME_MAPPING)
      location.place.module = id_of(reading, TABLE_MAPPINGS, field.value);
    if (field.number == FRAME_REL_PC) location.place.address = field.value;
    if (field.number == FRAME_FILE) location.file = id_of(reading, TABLE_SOURCES, field.value);
    if (field.number == FRAME_LINE) location.line = field.value;
    if (field.number == FRAME_KIND) location.role = field.value;
    if (field.number == FRAME_FUNCTION_OFFSET) location.function_offset_plus_one = field.value + 1;
  }
  return profile_add_location(profile, location);
}

static uint32_t read_stack(struct reading *reading, struct cursor item) {
  uint32_t *locations = (uint32_t *)buffer_room(&reading->scratch, item.left * sizeof *locations);
  size_t depth = 0;
  bool is_complete = locations;
  for (struct wire_field field; is_complete && (wire_next_short(&item, CALLSTACK_FRAMES, &field) ||
                                                wire_next(&item, &field));) {
    if (field.number == IID) reading->iid = field.value;
    for (uint64_t iid; field.number == CALLSTACK_FRAMES && wire_next_repeated(&field, &iid);)
      is_complete &= (locations[depth++] = id_of(reading, TABLE_FRAMES, iid)) != 0;
  }
  if (!is_complete || !depth) return 0;
  return profile_intern(reading->profile, &reading->profile->stacks, locations,
                        depth * sizeof *locations);
}

// By field number: the bytes from the first such item to the last. Zero has all higher numbers.
static void find_spans(struct cursor data, struct cursor *spans) {
  const uint8_t *start = data.at;
  for (struct wire_field item; wire_next(&data, &item); start = data.at) {
    struct cursor *span = &spans[item.number < FIELD_LIMIT ? item.number : 0];
    span->at = span->at ?: start;
    span->left = data.at - span->at;
  }
}

// An item may come before its parts in a packet, so the tables are read in the order of need.
void sequence_define(struct sequence *sequence, enum sequence_scope scope, struct profile *profile,
                     struct cursor data) {
  const uint8_t *fields = scope == SCOPE_DUMP ? dump_fields : data_fields;
  struct reading reading = {sequence->tables[scope], .profile = profile};
  struct cursor spans[FIELD_LIMIT] = {0};
  find_spans(data, spans);
  if (scope == SCOPE_SEQUENCE) stack_samples_define(&sequence->stack_samples, profile, *spans);
  for (enum sequence_table table = 0; table < TABLE_COUNT; table++) {
    WIRE_EACH (item, spans[fields[table]]) {
      if (item.number != fields[table]) continue;
      buffer_clear(&reading.scratch);
      reading.iid = 0;
      uint32_t id = table == TABLE_STACKS     ? read_stack(&reading, item.bytes)
                    : table == TABLE_FRAMES   ? read_frame(&reading, item.bytes)
                    : table == TABLE_MAPPINGS ? read_mapping(&reading, item.bytes)
                                              : read_string(&reading, table, item.bytes);
      profile->is_out_of_memory |= id && !iid_table_define(&reading.tables[table], reading.iid, id);
    }
  }
  buffer_deinit(&reading.scratch);
}

struct description {
  const char *name;
  Pb__Counter counter;
  const Pb__Tracepoint *tracepoint;
  const Pb__RawEvent *raw;
};

#define DESCRIBE(message, CASES)                                                          \
  ((struct description){                                                                  \
      (message)->name, (message)->event_case == CASES##_COUNTER ? (message)->counter : 0, \
      (message)->event_case == CASES##_TRACEPOINT ? (message)->tracepoint : NULL,         \
      (message)->event_case == CASES##_RAW_EVENT ? (message)->raw_event : NULL})

static uint32_t add_event(struct profile *profile, struct description event) {
  char name[256] = "cpu-clock";
  const char *counter = event_names_of_counter(event.counter).name;
  if (event.name && *event.name) {
    snprintf(name, sizeof name, "%s", event.name);
  } else if (event.raw) {
    snprintf(name, sizeof name, "raw:%u:0x%" PRIx64, event.raw->type, event.raw->config);
  } else if (event.tracepoint && event.tracepoint->name) {
    snprintf(name, sizeof name, "%s", event.tracepoint->name);
    if (strchr(name, '/')) *strchr(name, '/') = ':';
  } else if (counter) {
    snprintf(name, sizeof name, "%s", counter);
  }
  bool has_waits = event.counter == PB__COUNTER__SW_DUMMY &&
                   (!strcmp(name, OFF_CPU_EVENT_NAME) || !strcmp(name, WALL_EVENT_NAME) ||
                    !strcmp(name, ON_CPU_EVENT_NAME));
  bool is_clock = event.counter == PB__COUNTER__SW_CPU_CLOCK ||
                  event.counter == PB__COUNTER__SW_TASK_CLOCK ||
                  (!event.counter && !event.raw && !event.tracepoint);
  return profile_add_event(
      profile, (struct profile_event){profile_add_name(profile, name), is_clock || has_waits,
                                      .has_waits = has_waits});
}

void sequence_choose_event(struct sequence *sequence, struct profile *profile,
                           const Pb__PerfSampleDefaults *defaults, const char *wanted) {
  Pb__Timebase unset = PB__TIMEBASE__INIT;
  const Pb__Timebase *timebase = defaults && defaults->timebase ? defaults->timebase : &unset;
  sequence->has_defaults = true;
  sequence->event = 0;
  size_t followers = defaults ? defaults->n_followers : 0;
  const char *name = timebase->name ?: "";
  sequence->is_wall = !strcmp(name, WALL_EVENT_NAME) && followers >= TIME_WAITING;
  // The other counters of time are for SQL. We take the same from each sample's own fields.
  if (sequence->is_wall) followers = TIME_WAITING;
  if (!strcmp(name, OFF_CPU_EVENT_NAME) && timebase->counter == PB__COUNTER__SW_DUMMY)
    followers = 0;
  for (size_t i = 0; i <= followers; i++) {
    uint32_t id = add_event(profile, i ? DESCRIBE(defaults->followers[i - 1], PB__FOLLOWER__EVENT)
                                       : DESCRIBE(timebase, PB__TIMEBASE__EVENT));
    if (!id || sequence->event ||
        (wanted && strcmp(wanted, profile_text(profile, profile_event(profile, id)->name)) != 0))
      continue;
    sequence->event = id;
    sequence->counter_index = i;
    sequence->usual_weight = 0;
    if (i || profile_event(profile, id)->has_waits) continue;
    if (timebase->interval_case == PB__TIMEBASE__INTERVAL_PERIOD)
      sequence->usual_weight = timebase->period;
    if (timebase->interval_case == PB__TIMEBASE__INTERVAL_FREQUENCY && timebase->frequency &&
        profile_event(profile, id)->is_time) {
      sequence->usual_weight = NS_PER_S / timebase->frequency;
    }
    if (sequence->usual_weight && profile_event(profile, id)->is_time)
      sequence->usual_weight = MAX(sequence->usual_weight, MIN_CLOCK_PERIOD_NS);
    sequence->may_be_late =
        sequence->usual_weight < SHORT_CLOCK_PERIOD_NS && !timebase->n_modifiers;
    profile_event(profile, id)->period = sequence->usual_weight;
  }
}

void sequence_read_defaults(struct sequence *sequence, struct profile *profile,
                            struct cursor defaults, const char *wanted_event) {
  WIRE_EACH (field, defaults) {
    if (field.number == DEFAULTS_CLOCK) sequence->clock = field.value;
    if (field.number == DEFAULTS_STACK_SAMPLE)
      stack_samples_read_defaults(&sequence->stack_samples, profile, field.bytes);
    if (field.number != DEFAULTS_SAMPLE) continue;
    AUTO_MESSAGE Pb__PerfSampleDefaults *sample =
        pb__perf_sample_defaults__unpack(NULL, field.bytes.left, field.bytes.at);
    sequence_choose_event(sequence, profile, sample, wanted_event);
  }
}

void sequence_note_gap(struct sequence *sequence) {
  sequence->counts_from_zero = false;
  hash_map_free_all(&sequence->counts);
}

uint64_t sequence_weigh(struct sequence *sequence, const struct profile *profile, uint64_t counter,
                        uint64_t total) {
  uint64_t *last = hash_map_get(&sequence->counts, counter), usual = sequence->usual_weight;
  bool is_known = last ? *last <= total : sequence->counts_from_zero;
  uint64_t weight = total - (last ? *last : 0);
  if (last) *last = total;
  if (!last) hash_map_put_copy(&sequence->counts, counter, &total, sizeof total);
  // A clock runs on through time that is not sampled, such as the kernel's under a modifier. That
  // time is not this stack's, unless a late timer explains it.
  enum { MAX_LATENESS_NS = 500000 };
  bool has_gap = usual && profile_event(profile, sequence->event)->is_time && weight / 2 >= usual &&
                 !(sequence->may_be_late && weight < MAX_LATENESS_NS);
  return is_known && !has_gap ? weight : usual;
}
