// pprof's profile. Its parts come in any order and refer to each other, so the file is read whole.
#include <ctype.h>

#include "src/base/text.h"
#include "src/profiling/symbols/demangle.h"
#include "src/report/import/importer.h"
#include "src/report/model/label_sets.h"
#include "src/report/read/heap_dumps.h"
#include "src/report/read/iid_table.h"
#include "src/tracing/wire_reader.h"

#define MAX_PPROF_BYTES (512 * MIB)
enum { MAX_TYPES = 64, MAX_TYPE_BYTES = 24, MAX_INLINED = 1024 };

// The fields of protos/pprof.proto.
enum {
  PPROF_TYPE = 1,
  PPROF_SAMPLE,
  PPROF_MAPPING,
  PPROF_LOCATION,
  PPROF_FUNCTION,
  PPROF_STRING,
  PPROF_STARTED_AT = 9,
  PPROF_DURATION,
  PPROF_PERIOD_TYPE,
  PPROF_PERIOD,
  PPROF_COMMENT,
  PPROF_DEFAULT_TYPE,
  PPROF_FIELD_LIMIT = 16,
  ITEM_ID = 1,
  TYPE_NAME = 1,
  TYPE_UNIT,
  SAMPLE_LOCATIONS = 1,
  SAMPLE_VALUES,
  SAMPLE_LABEL,
  LABEL_KEY = 1,
  LABEL_TEXT,
  MAPPING_START = 2,
  MAPPING_OFFSET = 4,
  MAPPING_FILE,
  MAPPING_HEX_ID,
  LOCATION_MAPPING = 2,
  LOCATION_ADDRESS,
  LOCATION_LINE,
  LINE_FUNCTION = 1,
  LINE_NUMBER,
  FUNCTION_NAME = 2,
  FUNCTION_LINKER_NAME,
  FUNCTION_FILE,
};

// The messages of one kind.
struct items {
  VECTOR(struct cursor) list;
  struct iid_table indexes;  // Plus one, by id.
};

struct sample_type {
  uint32_t event;  // Zero unless its values are wanted.
  uint64_t factor;
};

struct pprof {
  struct importer *importer;
  struct profile *profile;
  struct wire_field last[PPROF_FIELD_LIMIT];
  struct items items[PPROF_STRING + 1];  // By field.
  VECTOR(uint32_t) strings;              // The profile's, by index.
  VECTOR(uint32_t) starts;               // By a location's index: where its frames are, or zero.
  VECTOR(uint32_t) frames;  // Lists of the profile's locations, each with a zero after it.
  struct sample_type types[MAX_TYPES];
  size_t count_index;  // The type that counts samples, or MAX_TYPES.
  bool is_damaged;
};

static bool is_type(struct cursor message) {
  bool has_only_numbers = message.left <= MAX_TYPE_BYTES;
  for (struct wire_field field; has_only_numbers && wire_next(&message, &field);)
    has_only_numbers = !field.bytes.at && field.number <= TYPE_UNIT;
  return has_only_numbers && !message.failed;
}

// A trace has only field 1 at its top, and packets in it.
bool pprof_has_start(struct cursor start) {
  bool has_other_fields = false;
  for (struct wire_field field; wire_next(&start, &field);) {
    bool is_bytes = field.number <= PPROF_STRING || field.number == PPROF_PERIOD_TYPE;
    if (field.number >= PPROF_FIELD_LIMIT ||
        (field.number != PPROF_COMMENT && is_bytes != (field.bytes.at != NULL)) ||
        (field.number == PPROF_TYPE && !is_type(field.bytes)))
      return false;
    has_other_fields |= is_bytes && field.number != PPROF_TYPE;
  }
  return has_other_fields;
}

static uint32_t string_at(struct pprof *pprof, uint64_t index) {
  const struct items *strings = &pprof->items[PPROF_STRING];
  pprof->is_damaged |= index >= strings->list.count;
  if (pprof->is_damaged) return 0;
  uint32_t *id = &pprof->strings.items[index];
  return *id = *id ?: profile_add_text(pprof->profile, strings->list.items[index]);
}

static const char *text_at(struct pprof *pprof, uint64_t index) {
  return profile_text(pprof->profile, string_at(pprof, index));
}

// Id zero, or one that the file lacks, gives zeros.
static void collect_item(struct pprof *pprof, int kind, uint64_t id, struct wire_field *fields,
                         uint32_t count) {
  uint32_t index = iid_table_get(&pprof->items[kind].indexes, id);
  pprof->is_damaged |= id && !index;
  wire_collect(index ? pprof->items[kind].list.items[index - 1] : (struct cursor){0}, fields,
               count);
}

static bool list_items(struct pprof *pprof, struct cursor bytes) {
  for (struct wire_field field; wire_next(&bytes, &field);) {
    if (field.number < PPROF_FIELD_LIMIT) pprof->last[field.number] = field;
    if (field.number > PPROF_STRING || field.number == PPROF_SAMPLE) continue;
    struct items *items = &pprof->items[field.number];
    struct wire_field id[ITEM_ID + 1] = {0};
    if (field.number >= PPROF_MAPPING && field.number <= PPROF_FUNCTION)
      wire_collect(field.bytes, id, COUNT_OF(id));
    if (!VECTOR_PUSH(&items->list, field.bytes) ||
        (id[ITEM_ID].value &&
         !iid_table_define(&items->indexes, id[ITEM_ID].value, items->list.count)))
      return false;
  }
  pprof->is_damaged = bytes.failed;
  return VECTOR_RESERVE(&pprof->strings, pprof->items[PPROF_STRING].list.count) &&
         VECTOR_RESERVE(&pprof->starts, pprof->items[PPROF_LOCATION].list.count + 1) &&
         VECTOR_PUSH(&pprof->frames, 0);
}

static uint32_t read_build_id(struct profile *profile, const char *hex) {
  uint8_t bytes[64];
  size_t count = 0;
  for (; count < sizeof bytes && isxdigit((unsigned char)hex[0]) && isxdigit((unsigned char)hex[1]);
       hex += 2)
    bytes[count++] = strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);
  return count && !*hex ? profile_intern(profile, &profile->strings, bytes, count) : 0;
}

static struct profile_place read_place(struct pprof *pprof, struct cursor location) {
  struct wire_field fields[LOCATION_ADDRESS + 1], mapping[MAPPING_HEX_ID + 1];
  wire_collect(location, fields, COUNT_OF(fields));
  collect_item(pprof, PPROF_MAPPING, fields[LOCATION_MAPPING].value, mapping, COUNT_OF(mapping));
  uint32_t build_id = read_build_id(pprof->profile, text_at(pprof, mapping[MAPPING_HEX_ID].value));
  return (struct profile_place){
      importer_module(pprof->importer, text_at(pprof, mapping[MAPPING_FILE].value), build_id),
      fields[LOCATION_ADDRESS].value - mapping[MAPPING_START].value +
          mapping[MAPPING_OFFSET].value};
}

static uint32_t read_line(struct pprof *pprof, struct profile_place place, struct cursor message) {
  struct wire_field line[LINE_NUMBER + 1], function[FUNCTION_FILE + 1];
  wire_collect(message, line, COUNT_OF(line));
  collect_item(pprof, PPROF_FUNCTION, line[LINE_FUNCTION].value, function, COUNT_OF(function));
  uint32_t name =
      string_at(pprof, function[FUNCTION_NAME].value ?: function[FUNCTION_LINKER_NAME].value);
  const char *text = profile_text(pprof->profile, name),
             *readable = demangle(text, &pprof->importer->scratch);
  return profile_add_location(
      pprof->profile,
      (struct profile_location){
          place, .name = readable == text ? name : profile_add_name(pprof->profile, readable),
          .file = string_at(pprof, function[FUNCTION_FILE].value), line[LINE_NUMBER].value});
}

// Each inlined function becomes a location, since a file need not give its locations addresses.
static uint32_t list_frames(struct pprof *pprof, struct cursor location) {
  size_t start = pprof->frames.count;
  struct profile_place place = read_place(pprof, location);
  bool has_memory = true;
  WIRE_EACH (field, location) {
    if (field.number != LOCATION_LINE) continue;
    if (pprof->importer->reader->options.hides_inlined) pprof->frames.count = start;
    pprof->is_damaged |= pprof->frames.count - start == MAX_INLINED;
    has_memory &=
        pprof->is_damaged || VECTOR_PUSH(&pprof->frames, read_line(pprof, place, field.bytes));
  }
  if (pprof->frames.count == start)
    has_memory &= VECTOR_PUSH(
        &pprof->frames,
        profile_add_location(pprof->profile, (struct profile_location){.place = place}));
  has_memory &= VECTOR_PUSH(&pprof->frames, 0);
  pprof->profile->is_out_of_memory |= !has_memory;
  return has_memory ? start : 0;
}

static bool push_location(struct pprof *pprof, uint64_t id) {
  const struct items *locations = &pprof->items[PPROF_LOCATION];
  uint32_t index = iid_table_get(&locations->indexes, id), *start = &pprof->starts.items[index];
  pprof->is_damaged |= !index;
  if (index && !*start) *start = list_frames(pprof, locations->list.items[index - 1]);
  for (const uint32_t *frame = pprof->frames.items + *start; *frame; frame++)
    if (!importer_push(pprof->importer, *frame)) return false;
  return true;
}

struct type_names {
  const char *name, *unit;
};

static struct type_names names_of(struct pprof *pprof, struct cursor type) {
  struct wire_field fields[TYPE_UNIT + 1];
  wire_collect(type, fields, COUNT_OF(fields));
  return (struct type_names){text_at(pprof, fields[TYPE_NAME].value),
                             text_at(pprof, fields[TYPE_UNIT].value)};
}

// Go calls two of the measures by other names than we do.
static bool take_heap_types(struct pprof *pprof) {
  const struct items *types = &pprof->items[PPROF_TYPE];
  if (types->list.count != PPROF_HEAP_MEASURES) return false;
  int measures[PPROF_HEAP_MEASURES], found = 0;
  for (size_t i = 0; i < PPROF_HEAP_MEASURES; i++) {
    const char *name = names_of(pprof, types->list.items[i]).name;
    name += text_starts_with(name, "inuse_") ? strlen("inuse_") : 0;
    for (measures[i] = 0;
         measures[i] < PPROF_HEAP_MEASURES && strcmp(name, heap_measure_names[measures[i]]) != 0;)
      measures[i]++;
    found |= 1 << measures[i];
  }
  if (found != (1 << PPROF_HEAP_MEASURES) - 1) return false;
  heap_dumps_add_events(pprof->profile);
  for (size_t i = 0; i < PPROF_HEAP_MEASURES; i++)
    pprof->types[i] = (struct sample_type){pprof->profile->heap_events[measures[i]], 1};
  return true;
}

static uint64_t nanoseconds_in(const char *unit) {
  static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
  uint64_t factor = 1;
  for (size_t i = 0; i < COUNT_OF(units); i++, factor *= 1000)
    if (!strcmp(unit, units[i])) return factor;
  return 0;
}

// As in pprof, the last type is shown unless the file or the user names another. CPU time gets our
// name for it, so that it can be compared with a trace's.
static void take_types(struct pprof *pprof) {
  const struct items *types = &pprof->items[PPROF_TYPE];
  const char *wanted = pprof->importer->reader->options.event;
  const char *usual = text_at(pprof, pprof->last[PPROF_DEFAULT_TYPE].value);
  size_t chosen = MAX_TYPES;
  struct sample_type chosen_type = {0};
  for (size_t i = 0; i < types->list.count; i++) {
    struct type_names type = names_of(pprof, types->list.items[i]);
    uint64_t factor = nanoseconds_in(type.unit);
    bool is_cpu = factor && !strcmp(type.name, "cpu") && strcmp(wanted ?: "", "cpu") != 0;
    if (pprof->count_index == MAX_TYPES && !strcmp(type.unit, "count")) pprof->count_index = i;
    if (!strcmp(type.name, "samples") && i + 1 < types->list.count &&
        strcmp(wanted ?: usual, "samples") != 0)
      continue;
    struct profile_event event = {
        profile_add_name(pprof->profile, is_cpu ? "cpu-clock" : type.name), factor != 0,
        .is_bytes = !strcmp(type.unit, "bytes")};
    uint32_t id = importer_event(pprof->importer, event);
    bool has_usual =
        chosen < MAX_TYPES && !strcmp(usual, names_of(pprof, types->list.items[chosen]).name);
    if (!id || has_usual) continue;
    chosen = i;
    // A count of samples is no weight.
    chosen_type = (struct sample_type){id, strcmp(type.name, "samples") ? factor ?: 1 : 0};
  }
  if (chosen < MAX_TYPES) pprof->types[chosen] = chosen_type;
}

static void take_label(struct pprof *pprof, struct cursor message, struct profile_task *process,
                       struct profile_task *thread) {
  struct wire_field fields[LABEL_TEXT + 1];
  wire_collect(message, fields, COUNT_OF(fields));
  struct label label = {.key = string_at(pprof, fields[LABEL_KEY].value)};
  label.value = string_at(pprof, fields[LABEL_TEXT].value);
  const char *key = profile_text(pprof->profile, label.key);
  if (!strcmp(key, "process")) {
    process->name = label.value;
  } else if (!strcmp(key, "thread")) {
    thread->name = label.value;
  } else if (label.value) {
    process->labels = label_set_with(pprof->profile, process->labels, label);
  }
}

static bool add_values(struct pprof *pprof, struct profile_key key, const uint64_t *values) {
  uint64_t samples = pprof->count_index < MAX_TYPES ? values[pprof->count_index] : 1;
  bool is_added = false;
  for (size_t i = 0; i < pprof->items[PPROF_TYPE].list.count; i++) {
    if ((int64_t)values[i] < 0)
      return error_set(pprof->importer->error,
                       "%s has negative values, as a diff has; give each of the two profiles",
                       pprof->importer->input->name);
    key.event = pprof->types[i].event;
    if (!key.event ||
        (!values[i] && !profile_event(pprof->profile, key.event)->is_heap && !samples))
      continue;
    profile_add_sample(pprof->profile, key, samples, values[i] * pprof->types[i].factor);
    is_added = true;
  }
  pprof->profile->samples += is_added ? samples : 0;
  return true;
}

static bool read_sample(struct pprof *pprof, struct cursor sample) {
  struct importer *importer = pprof->importer;
  struct profile_task process = {0}, thread = {0};
  uint64_t values[MAX_TYPES], number;
  size_t count = 0;
  for (struct wire_field field; wire_next(&sample, &field);) {
    while (field.number == SAMPLE_LOCATIONS && wire_next_repeated(&field, &number))
      if (!push_location(pprof, number)) return false;
    while (field.number == SAMPLE_VALUES && count < MAX_TYPES &&
           wire_next_repeated(&field, &number))
      values[count++] = number;
    if (field.number == SAMPLE_LABEL && importer->reader->options.by_thread)
      take_label(pprof, field.bytes, &process, &thread);
  }
  pprof->is_damaged |= sample.failed || count != pprof->items[PPROF_TYPE].list.count;
  struct profile_key key = {.thread = importer_thread(importer, process, thread)};
  return pprof->is_damaged ||
         (importer_take_stack(importer, true, &key.stack) && add_values(pprof, key, values));
}

static bool read_profile(struct pprof *pprof, struct cursor bytes) {
  struct profile *profile = pprof->profile;
  struct input_file *input = pprof->importer->input;
  if (!list_items(pprof, bytes)) return error_out_of_memory(pprof->importer->error);
  pprof->is_damaged |= input->is_cut_off || pprof->items[PPROF_TYPE].list.count > MAX_TYPES ||
                       !pprof->items[PPROF_TYPE].list.count;
  if (!pprof->is_damaged && !take_heap_types(pprof)) take_types(pprof);
  for (struct wire_field field; !pprof->is_damaged && wire_next(&bytes, &field);)
    if (field.number == PPROF_SAMPLE && !read_sample(pprof, field.bytes)) return false;
  uint64_t duration_ns = MIN(pprof->last[PPROF_DURATION].value, UINT64_C(1) << 60);
  profile->started_at_ns = profile->started_at_ns ?: pprof->last[PPROF_STARTED_AT].value;
  profile->duration_ns = MAX(profile->duration_ns, duration_ns);
  pprof->importer->reader->file_length_ns = duration_ns;
  return !pprof->is_damaged ||
         error_set(pprof->importer->error,
                   "%s is a pprof profile that is cut off or damaged; copy or write it again",
                   input->name);
}

bool pprof_import(struct importer *importer) {
  struct input_file *input = importer->input;
  while (input->pending.size <= MAX_PPROF_BYTES && input_file_read_more(input)) continue;
  if (!input_file_check(input, importer->error)) return false;
  if (input->pending.size > MAX_PPROF_BYTES)
    return error_set(importer->error, "%s is a pprof profile of over 512 MiB; give a shorter one",
                     input->name);
  struct pprof pprof = {importer, importer->profile, .count_index = MAX_TYPES};
  bool is_read = read_profile(&pprof, cursor_over(input->pending.data, input->pending.size));
  for (size_t i = 0; i < COUNT_OF(pprof.items); i++) {
    VECTOR_FREE(&pprof.items[i].list);
    iid_table_deinit(&pprof.items[i].indexes);
  }
  VECTOR_FREE(&pprof.strings);
  VECTOR_FREE(&pprof.starts);
  VECTOR_FREE(&pprof.frames);
  return is_read;
}
