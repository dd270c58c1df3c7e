#include "src/push/request.h"

#include "src/base/version.h"
#include "src/profiling/waits/time_counters.h"
#include "src/push/dictionary.h"
#include "src/report/model/label_sets.h"
#include "src/tracing/wire.h"

enum {
  REQUEST_RESOURCES = 1,
  REQUEST_DICTIONARY,
  RESOURCE_ITSELF = 1,
  RESOURCE_SCOPES,
  RESOURCE_ATTRIBUTES = 1,
  PAIR_KEY = 1,
  PAIR_VALUE,
  SCOPE_ITSELF = 1,
  SCOPE_PROFILES,
  SCOPE_NAME = 1,
  SCOPE_VERSION,
  PROFILE_TYPE = 1,
  PROFILE_SAMPLES,
  PROFILE_TIME,
  PROFILE_DURATION,
  PROFILE_PERIOD_TYPE,
  PROFILE_PERIOD,
  PROFILE_ID,
  TYPE_NAME = 1,
  TYPE_UNIT,
  SAMPLE_STACK = 1,
  SAMPLE_ATTRIBUTES,
  SAMPLE_VALUES = 4,
};

static uint32_t process_of(const struct profile *profile, const struct profile_total *total) {
  return profile_task(profile, total->key.thread)->process;
}

static int compare_profiles(const struct profile *profile, const struct profile_total *a,
                            const struct profile_total *b) {
  return COMPARE(process_of(profile, a), process_of(profile, b)) ?: COMPARE(a->key.event, b->key.event) ?: COMPARE(a->key.is_task, b->key.is_task);
}

static int compare_totals(const void *left, const void *right, void *profile) {
  const struct profile_total *a = *(const struct profile_total *const *)left,
                             *b = *(const struct profile_total *const *)right;
  return compare_profiles(profile, a, b) ?: COMPARE(a, b);
}

bool request_order_init(request_order *order, const struct profile *profile) {
  VECTOR_EACH (total, &profile->totals) {
    bool is_heap = profile_event(profile, total->key.event)->is_heap;
    if (total->key.thread && total->key.event != profile->heap_events[HEAP_TEMPORARY] &&
        (profile_weight(total) || (!is_heap && total->samples)) && !VECTOR_PUSH(order, total))
      return false;
  }
  if (order->count)
    qsort_r((void *)order->items, order->count, VECTOR_ITEM_SIZE(order), compare_totals,
            (void *)profile);
  return true;
}

struct encoder {
  const struct profile *profile;
  const struct push_settings *settings;
  struct buffer *out;
  struct dictionary dictionary;
  struct interner keys;  // That the resource has so far.
  struct buffer scratch;
  const struct profile_total *const *next, *const *end;
  size_t max_bytes;
};

// A key keeps its first value.
static void add_attribute(struct encoder *encoder, const char *key, const char *text,
                          int64_t number) {
  size_t count = encoder->keys.count;
  if (text && !*text) return;
  encoder->out->failed |= !interner_keep(&encoder->keys, key, strlen(key));
  if (encoder->keys.count == count) return;
  AUTO_FREE char *own_key = text_from_bytes(key), *own_text = text ? text_from_bytes(text) : NULL;
  if (!own_key || (text && !own_text)) {
    encoder->out->failed = true;
    return;
  }
  size_t start = wire_begin(encoder->out, RESOURCE_ATTRIBUTES);
  wire_bytes(encoder->out, PAIR_KEY, own_key, strlen(own_key));
  otlp_pack_value(encoder->out, PAIR_VALUE, own_text, number);
  wire_end(encoder->out, start);
}

static const char *standard_key(const char *key) {
  if (!strcmp(key, HOST_LABEL)) return "host.name";
  if (!strcmp(key, UNIT_LABEL)) return "systemd.unit";
  return strcmp(key, CONTAINER_LABEL) ? key : "container.id";
}

// A scope is a login or a terminal, which is no service.
static const char *service_of(const struct profile *profile, uint32_t labels, const char *program,
                              struct buffer *scratch) {
  const char *container = label_set_value(profile, labels, CONTAINER_LABEL),
             *unit = label_set_value(profile, labels, UNIT_LABEL);
  const char *kind = strrchr(unit, '.');
  if (*container) return label_short_container(container, scratch);
  if (kind && !strcmp(kind, ".service"))
    return buffer_format(scratch, "%.*s", (int)(kind - unit), unit);
  return *program ? program : "unknown_service";
}

// A process that gives itself a title may have arguments in its name, so only the first word
// counts.
static void pack_resource(struct encoder *encoder, const struct profile_task *process) {
  const struct profile *profile = encoder->profile;
  const push_pairs *given = &encoder->settings->resource;
  const char *name = profile_text(profile, process->name),
             *command = profile_text(profile, process->command);
  AUTO_BUFFER struct buffer word = {0};
  const char *path = buffer_format(&word, "%.*s", (int)strcspn(name, " \t\n:"), name);
  size_t start = wire_begin(encoder->out, RESOURCE_ITSELF), count;
  for (size_t i = given->count; i--;)
    add_attribute(encoder, standard_key(given->items[i].key), given->items[i].value, 0);
  const struct label *labels = label_set_items(profile, process->labels, &count);
  for (size_t i = 0; i < count; i++)
    add_attribute(encoder, standard_key(profile_text(profile, labels[i].key)),
                  profile_text(profile, labels[i].value), 0);
  add_attribute(encoder, SERVICE_KEY,
                service_of(profile, process->labels, text_last_path_part(path), &encoder->scratch),
                0);
  if (process->id) add_attribute(encoder, "process.pid", NULL, process->id);
  add_attribute(encoder, "process.executable.name", text_last_path_part(path), 0);
  if (*path == '/' && !strcmp(path, name))
    add_attribute(encoder, "process.executable.path", path, 0);
  if (encoder->settings->sends_command_lines)
    add_attribute(encoder, "process.command_line",
                  buffer_format(&encoder->scratch, *command ? "%s %s" : "%s", name, command), 0);
  wire_end(encoder->out, start);
  interner_deinit(&encoder->keys);
  encoder->keys = (struct interner){0};
}

struct profile_kind {
  const char *type, *unit, *period_type, *period_unit;
  uint64_t period;
  bool counts_samples;
};

static uint64_t mean_weight(const struct profile *profile, uint32_t event) {
  uint64_t weight = 0;
  VECTOR_EACH (total, &profile->totals)
    weight += total->key.event == event ? profile_weight(total) : 0;
  return weight / MAX(profile_event(profile, event)->samples, 1);
}

// The names are those by which Pyroscope knows each kind.
static struct profile_kind kind_of(const struct profile *profile, struct profile_key key) {
  const struct profile_event *event = profile_event(profile, key.event);
  const char *name = profile_text(profile, event->name), *unit = event->is_time    ? "nanoseconds"
                                                                 : event->is_bytes ? "bytes"
                                                                                   : "count";
  if (event->is_heap) {
    if (key.event == profile->heap_events[HEAP_SPACE]) name = "inuse_space";
    if (key.event == profile->heap_events[HEAP_OBJECTS]) name = "inuse_objects";
    return (struct profile_kind){
        name, unit, "space", "bytes",
        .period = profile_event(profile, profile->heap_events[HEAP_SPACE])->period};
  }
  if (key.is_task) return (struct profile_kind){"tasks", unit, "tasks", .period_unit = unit};
  if (!strcmp(name, OFF_CPU_EVENT_NAME)) return (struct profile_kind){"off_cpu", .unit = unit};
  if (!strcmp(name, WALL_EVENT_NAME))
    return (struct profile_kind){"wall", unit, "wall", .period_unit = unit};
  uint64_t period = event->period ?: mean_weight(profile, key.event);
  bool is_cpu = !strcmp(name, "cpu-clock") || !strcmp(name, "task-clock");
  if (is_cpu || !period)
    return (struct profile_kind){"samples", "count", is_cpu ? "cpu" : name, unit, period, true};
  return (struct profile_kind){name, unit, name, unit, .period = period};
}

static void pack_type(struct encoder *encoder, uint32_t field, const char *name, const char *unit) {
  size_t start = wire_begin(encoder->out, field);
  wire_number(encoder->out, TYPE_NAME, dictionary_string(&encoder->dictionary, name));
  wire_number(encoder->out, TYPE_UNIT, dictionary_string(&encoder->dictionary, unit));
  wire_end(encoder->out, start);
}

static void pack_sample(struct encoder *encoder, const struct profile_total *total,
                        bool counts_samples) {
  struct dictionary *dictionary = &encoder->dictionary;
  const struct profile_task *thread = profile_task(encoder->profile, total->key.thread);
  uint32_t attributes[3];
  size_t count = 0;
  if (!profile_event(encoder->profile, total->key.event)->is_heap && !total->key.is_task) {
    if (thread->name)
      attributes[count++] = dictionary_attribute(dictionary, "thread.name",
                                                 profile_text(encoder->profile, thread->name), 0);
    if (thread->id)
      attributes[count++] = dictionary_attribute(dictionary, "thread.id", NULL, thread->id);
  }
  if (profile_event(encoder->profile, total->key.event)->has_waits)
    attributes[count++] =
        dictionary_attribute(dictionary, "tperf.reason", wait_reason_names[total->key.reason], 0);
  uint8_t value[WIRE_MAX_VARINT_BYTES];
  size_t start = wire_begin(encoder->out, PROFILE_SAMPLES);
  wire_number(encoder->out, SAMPLE_STACK, dictionary_stack(dictionary, total->key.stack));
  if (count) wire_packed(encoder->out, SAMPLE_ATTRIBUTES, attributes, count);
  wire_bytes(
      encoder->out, SAMPLE_VALUES, value,
      wire_put_varint(value, counts_samples ? total->samples : profile_weight(total)) - value);
  wire_end(encoder->out, start);
}

static bool has_more(const struct encoder *encoder) {
  return encoder->next < encoder->end &&
         encoder->out->size + encoder->dictionary.bytes < encoder->max_bytes;
}

// A profile that is sent twice has the same id both times, so a server can tell.
static void pack_profile(struct encoder *encoder) {
  const struct profile *profile = encoder->profile;
  const struct profile_total *first = *encoder->next;
  struct profile_kind kind = kind_of(profile, first->key);
  struct buffer *out = encoder->out;
  size_t start = wire_begin(out, SCOPE_PROFILES);
  pack_type(encoder, PROFILE_TYPE, kind.type, kind.unit);
  do pack_sample(encoder, *encoder->next++, kind.counts_samples);
  while (has_more(encoder) && !compare_profiles(profile, first, *encoder->next));
  buffer_append(out, &(uint8_t){PROFILE_TIME << 3 | WIRE_FIXED64}, 1);
  buffer_append(out, &profile->started_at_ns, sizeof profile->started_at_ns);
  wire_number(out, PROFILE_DURATION, MAX(profile->covered_ns, 1));
  if (kind.period_type) pack_type(encoder, PROFILE_PERIOD_TYPE, kind.period_type, kind.period_unit);
  if (kind.period_type) wire_number(out, PROFILE_PERIOD, MAX(kind.period, 1));
  uint64_t id[] = {out->failed ? 0 : hash_bytes(out->data + start, out->size - start),
                   hash_mix(profile->started_at_ns + (first - profile->totals.items))};
  wire_bytes(out, PROFILE_ID, id, sizeof id);
  wire_end(out, start);
}

static void pack_process(struct encoder *encoder) {
  struct buffer *out = encoder->out;
  uint32_t process = process_of(encoder->profile, *encoder->next);
  size_t start = wire_begin(out, REQUEST_RESOURCES);
  pack_resource(encoder, profile_task(encoder->profile, process));
  size_t scopes = wire_begin(out, RESOURCE_SCOPES), scope = wire_begin(out, SCOPE_ITSELF);
  wire_bytes(out, SCOPE_NAME, "tperf", strlen("tperf"));
  wire_bytes(out, SCOPE_VERSION, TPERF_VERSION, strlen(TPERF_VERSION));
  wire_end(out, scope);
  do pack_profile(encoder);
  while (has_more(encoder) && process_of(encoder->profile, *encoder->next) == process);
  wire_end(out, scopes);
  wire_end(out, start);
}

bool request_encode(struct buffer *out, const struct profile *profile, const request_order *order,
                    size_t *position, struct request_limits limits,
                    const struct push_settings *settings) {
  struct encoder encoder = {profile,
                            settings,
                            out,
                            .dictionary = {.profile = profile},
                            .next = order->items + *position,
                            order->items + MIN(*position + limits.samples, order->count),
                            limits.bytes};
  buffer_clear(out);
  do pack_process(&encoder);
  while (has_more(&encoder));
  size_t start = wire_begin(out, REQUEST_DICTIONARY);
  dictionary_pack(&encoder.dictionary, out);
  wire_end(out, start);
  *position = encoder.next - order->items;
  bool has_memory = !out->failed && !encoder.dictionary.is_out_of_memory;
  dictionary_deinit(&encoder.dictionary);
  buffer_deinit(&encoder.scratch);
  return has_memory;
}
