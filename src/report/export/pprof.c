// The format of pprof, gzipped as it expects.
#include <fnmatch.h>
#include <zlib.h>

#include "protos/pprof.pb-c.h"
#include "src/base/log.h"
#include "src/profiling/waits/time_counters.h"
#include "src/report/report.h"
#include "src/tracing/wire.h"

// A profile merges processes, each of which loaded a file at another address. So a mapping is at
// the address that the file itself gives its code, like the addresses in a trace. That is also all
// that Go 1.19's pprof can disassemble. The price is that mappings may overlap.
struct pprof_mapping {
  uint32_t module;
  uint64_t start;
  uint64_t limit;
  uint64_t offset;  // In the file, of the start.
  bool has_lines;
  uint64_t weight_as_program;  // Of the stacks whose outermost frame outside libraries is here.
};

typedef VECTOR(struct pprof_mapping) pprof_mappings;

enum { PAGE_BYTES = 4096 };  // pprof takes a mapping with any other alignment for the kernel's.

// Code that is in no file has a name in brackets, as pprof expects.
static const char *mapping_name(const struct profile *profile, uint32_t module) {
  const char *path = profile_module_path(profile, module);
  return !strcmp(path, "/kernel") ? "[kernel]" : path + text_starts_with(path, "/[");
}

static bool may_be_program(const char *path) {
  const char *name = text_last_path_part(path);
  return *path == '/' && fnmatch("*.so", name, 0) && fnmatch("*.so[. ]*", name, 0);
}

// To pprof, a mapping of all addresses says that they are the file's own.
static struct pprof_mapping mapping_of(const struct profile *profile, uint32_t module) {
  const struct profile_segment *code = hash_map_get(&profile->segments, module);
  if (!code || code->offset % PAGE_BYTES != code->address % PAGE_BYTES)
    return (struct pprof_mapping){module, .limit = UINT64_MAX};
  return (struct pprof_mapping){module, .start = code->address - code->address % PAGE_BYTES,
                                .limit = roundup(code->address + code->bytes, PAGE_BYTES),
                                .offset = code->offset - code->offset % PAGE_BYTES};
}

// The list has a place for each module, at its id.
static void map_stack(const struct profile *profile, const struct profile_total *total,
                      uint64_t weight, pprof_mappings *list) {
  size_t depth;
  const uint32_t *stack = profile_stack(profile, total->key.stack, &depth);
  for (size_t i = 0; i < depth; i++) {
    const struct profile_location *location = profile_location(profile, stack[i]);
    struct profile_place place = location->place;
    struct pprof_mapping *mapping = &list->items[place.module];
    if (!mapping->module) *mapping = mapping_of(profile, place.module);
    if (place.address < mapping->start || place.address >= mapping->limit) {
      mapping->start = mapping->offset = 0;
      mapping->limit = UINT64_MAX;
    }
    if (!mapping->has_lines) {
      const struct profile_lines *lines = profile_lines_at(profile, place);
      mapping->has_lines = lines ? lines->items->file : location->file;
    }
    if (weight && !location->file && may_be_program(mapping_name(profile, place.module))) {
      mapping->weight_as_program += weight;
      weight = 0;
    }
  }
}

static int compare_programs_first(const void *left, const void *right) {
  const struct pprof_mapping *a = left, *b = right;
  return COMPARE(b->weight_as_program, a->weight_as_program) ?: COMPARE(a->module, b->module);
}

// Lists a mapping for each module that the view shows, with the program first.
static bool list_mappings(const struct profile *profile, const struct view *view,
                          pprof_mappings *list) {
  size_t places = profile->modules.ids.highest + (size_t)1;
  if (!VECTOR_RESERVE(list, places)) return false;
  VECTOR_EACH (total, &profile->totals) {
    if (view_shows(view, profile, total))
      map_stack(profile, total, view_weight(view, total) ?: 1, list);
  }
  for (size_t i = 0; i < places; i++) {
    if (list->items[i].module) list->items[list->count++] = list->items[i];
  }
  VECTOR_SORT(list, compare_programs_first);
  return true;
}

struct writer {
  const struct profile *profile;
  const struct view *view;
  bool is_heap;
  struct buffer out;
  struct interner strings;  // An id is an index, since index zero is the empty string.
  struct interner functions;
  struct hash_map locations;  // Those that were written.
  view_locations stack;
  struct buffer scratch;
};

#define WRITE(writer, field, value)             \
  do {                                          \
    Pprof__Profile part = PPROF__PROFILE__INIT; \
    part.field = (value);                       \
    wire_pack(&(writer)->out, &part.base);      \
  } while (0)

static uint32_t add_string(struct writer *writer, const char *text) {
  size_t count = writer->strings.count;
  uint32_t id = *text ? interner_keep(&writer->strings, text, strlen(text)) : 0;
  writer->out.failed |= *text && !id;
  if (writer->strings.count > count) WRITE(writer, strings, (char *)text);
  return id;
}

static uint32_t add_function(struct writer *writer, struct named_frame frame, uint32_t start_line) {
  uint32_t names[] = {add_string(writer, frame.function), add_string(writer, frame.file),
                      start_line};
  size_t count = writer->functions.count;
  Pprof__Function function = PPROF__FUNCTION__INIT;
  WIRE_SET(function, id, interner_keep(&writer->functions, names, sizeof names));
  WIRE_SET(function, name, names[0]);
  WIRE_SET(function, file, names[1]);
  WIRE_SET(function, start_line, start_line);
  writer->out.failed |= !function.id;
  if (writer->functions.count > count) WRITE(writer, function, &function);
  return function.id;
}

static void add_mapping(struct writer *writer, const struct pprof_mapping *listed) {
  struct cursor build_id = profile_build_id(writer->profile, listed->module);
  char hex[129] = "";
  for (size_t i = 0; i < MIN(build_id.left, sizeof hex / 2); i++)
    snprintf(hex + 2 * i, 3, "%02x", build_id.at[i]);
  Pprof__Mapping mapping = PPROF__MAPPING__INIT;
  WIRE_SET(mapping, id, listed->module);
  WIRE_SET(mapping, start, listed->start);
  WIRE_SET(mapping, limit, listed->limit);
  WIRE_SET(mapping, offset, listed->offset);
  WIRE_SET(mapping, path, add_string(writer, mapping_name(writer->profile, listed->module)));
  WIRE_SET(mapping, build_id, add_string(writer, hex));
  WIRE_SET(mapping, has_functions, true);
  WIRE_SET(mapping, has_files, listed->has_lines);
  WIRE_SET(mapping, has_line_numbers, listed->has_lines);
  WIRE_SET(mapping, has_inline_frames, listed->has_lines && !writer->view->hides_inlined);
  WRITE(writer, mapping, &mapping);
}

static void add_location(struct writer *writer, uint32_t id) {
  struct profile_place place = profile_location(writer->profile, id)->place;
  size_t count = view_frame_count(writer->view, writer->profile, id);
  const struct profile_lines *known = profile_lines_at(writer->profile, place);
  Pprof__Line lines[count], *list[count];
  for (size_t i = 0; i < count; i++) {
    struct named_frame frame = view_frame_at(writer->profile, id, count - 1 - i, &writer->scratch);
    pprof__line__init(list[i] = &lines[i]);
    uint32_t start_line = known ? known->items[known->count - count + i].start : 0;
    WIRE_SET(lines[i], function_id, add_function(writer, frame, start_line));
    WIRE_SET(lines[i], number, frame.line);
  }
  Pprof__Location location = PPROF__LOCATION__INIT;
  WIRE_SET(location, id, id);
  WIRE_SET(location, mapping_id, place.module);
  WIRE_SET(location, address, place.address);
  location.lines = list;
  location.n_lines = count;
  WRITE(writer, location, &location);
  writer->out.failed |= !hash_map_put_id(&writer->locations, id, 1);
}

static void add_label(struct writer *writer, Pprof__Sample *sample, const char *key,
                      const char *text) {
  Pprof__Label *label = sample->labels[sample->n_labels++];
  pprof__label__init(label);
  WIRE_SET(*label, key, add_string(writer, key));
  WIRE_SET(*label, text, add_string(writer, text));
}

static void add_sample(struct writer *writer, const struct profile_total *total) {
  Pprof__Sample sample = PPROF__SAMPLE__INIT;
  writer->out.failed |=
      !view_stack(writer->view, writer->profile, total->key.stack, &writer->stack);
  const uint32_t *stack = writer->stack.items;
  sample.n_location_ids = writer->stack.count;
  AUTO_FREE uint64_t *ids = sample.location_ids = calloc(sample.n_location_ids + 1, sizeof *ids);
  writer->out.failed |= !ids;
  if (!ids) return;
  for (size_t i = 0; i < sample.n_location_ids; i++) {
    ids[sample.n_location_ids - 1 - i] = stack[i];
    if (!hash_map_get(&writer->locations, stack[i])) add_location(writer, stack[i]);
  }
  Pprof__Label labels[4], *list[] = {labels, labels + 1, labels + 2, labels + 3};
  sample.labels = list;
  for (uint32_t task = total->key.thread; task; task = profile_task(writer->profile, task)->process)
    add_label(writer, &sample, sample.n_labels ? "process" : "thread",
              view_task_name(writer->profile, task, &writer->scratch));
  if (!strcmp(profile_text(writer->profile, profile_event(writer->profile, total->key.event)->name),
              WALL_EVENT_NAME))
    add_label(writer, &sample, "state", total->key.reason ? "waiting" : "running");
  if (profile_event(writer->profile, total->key.event)->has_waits)
    add_label(writer, &sample, "reason", wait_reason_names[total->key.reason]);
  int64_t values[PPROF_HEAP_MEASURES] = {(int64_t)total->samples, (int64_t)total->weight};
  sample.values = values;
  sample.n_values = writer->is_heap ? PPROF_HEAP_MEASURES : writer->view->counts_samples ? 1 : 2;
  for (size_t i = 0; writer->is_heap && i < PPROF_HEAP_MEASURES; i++) {
    values[i] = (int64_t)profile_weight_at(
        writer->profile, (struct profile_key){total->key.stack, total->key.thread,
                                              .event = writer->profile->heap_events[i]});
  }
  WRITE(writer, sample, &sample);
}

// Zero stands for the samples themselves.
static Pprof__ValueType type_of(struct writer *writer, uint32_t id) {
  const char *name = "samples", *unit = "count";
  if (id) {
    const struct profile_event *event = profile_event(writer->profile, id);
    name = profile_text(writer->profile, event->name);
    unit = event->is_time ? "nanoseconds" : event->is_bytes ? "bytes" : "count";
  }
  Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
  WIRE_SET(type, type, add_string(writer, name));
  WIRE_SET(type, unit, add_string(writer, unit));
  return type;
}

static void add_sample_type(struct writer *writer, uint32_t event) {
  Pprof__ValueType type = type_of(writer, event);
  WRITE(writer, sample_type, &type);
}

// The event that caused the samples. Zero if those of several are counted together.
static uint32_t sampled_event(const struct writer *writer) {
  if (writer->is_heap) return writer->profile->heap_events[HEAP_SPACE];
  uint32_t event = writer->view->event;
  VECTOR_EACH (total, &writer->profile->totals) {
    if (!view_shows(writer->view, writer->profile, total)) continue;
    if (event && event != total->key.event) return 0;
    event = total->key.event;
  }
  return event;
}

// An event that is sampled at a frequency may have no fixed period. Then it has an average one.
static uint64_t period_of(const struct profile *profile, uint32_t id) {
  const struct profile_event *event = profile_event(profile, id);
  if (event->period || event->is_heap || !event->samples) return event->period;
  uint64_t weight = 0;
  VECTOR_EACH (total, &profile->totals)
    weight += total->key.event == id ? profile_weight(total) : 0;
  return weight / event->samples;
}

static void add_period_and_times(struct writer *writer) {
  const struct profile *profile = writer->profile;
  uint32_t event = sampled_event(writer);
  Pprof__ValueType type = type_of(writer, event);
  Pprof__Profile part = PPROF__PROFILE__INIT;
  part.period_type = &type;
  WIRE_SET(part, period, event ? (int64_t)period_of(profile, event) : 1);
  WIRE_SET(part, started_at_ns, (int64_t)profile->started_at_ns);
  WIRE_SET(part, duration_ns, (int64_t)profile->duration_ns);
  wire_pack(&writer->out, &part.base);
}

static bool write_gzipped(const struct buffer *bytes, FILE *out) {
  uint8_t block[64 * KIB];
  z_stream state = {.next_in = bytes->data, .avail_in = bytes->size};
  int result =
      deflateInit2(&state, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  while (result == Z_OK) {
    state.next_out = block;
    state.avail_out = sizeof block;
    result = deflate(&state, Z_FINISH);
    fwrite(block, 1, sizeof block - state.avail_out, out);
  }
  deflateEnd(&state);
  return result == Z_STREAM_END;
}

bool write_pprof(struct report *report, struct error *error) {
  const struct profile *profile = report->profiles;
  const struct view *view = report->views;
  if (view->group)
    log_line(
        "warning: --group has no effect on pprof, whose samples have tags; choose with pprof's "
        "-tagroot");
  struct writer writer = {profile, view, .is_heap = view_is_of_heap(view, profile)};
  WRITE(&writer, strings, "");
  // pprof shows the last type unless told otherwise.
  for (size_t i = 0; writer.is_heap && i < PPROF_HEAP_MEASURES; i++)
    add_sample_type(&writer, profile->heap_events[i]);
  if (!writer.is_heap) add_sample_type(&writer, 0);
  if (!writer.is_heap && !view->counts_samples) add_sample_type(&writer, view->event);
  AUTO_VECTOR pprof_mappings mappings = {0};
  writer.out.failed |= !list_mappings(profile, view, &mappings);
  VECTOR_EACH (mapping, &mappings) add_mapping(&writer, mapping);
  VECTOR_EACH (total, &profile->totals) {
    if (view_shows(view, profile, total)) add_sample(&writer, total);
  }
  add_period_and_times(&writer);
  bool is_written = !writer.out.failed && write_gzipped(&writer.out, report->options.style.out);
  buffer_deinit(&writer.out);
  VECTOR_FREE(&writer.stack);
  buffer_deinit(&writer.scratch);
  interner_deinit(&writer.strings);
  interner_deinit(&writer.functions);
  hash_map_deinit(&writer.locations);
  return is_written || error_out_of_memory(error);
}
