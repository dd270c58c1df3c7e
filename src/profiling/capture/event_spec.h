// An event, from its description in a config to the numbers that perf_event_open(2) takes.
#pragma once

#include <linux/perf_event.h>

#include "protos/events.pb-c.h"
#include "src/base/error.h"

// The fields that a capture's errors may be about. For those of an event, the error's item is the
// event's `index`.
enum config_field {
  FIELD_EVENT = 1,
  FIELD_TRACEPOINT,
  FIELD_TRACEPOINT_NAME,
  FIELD_FILTER,
  FIELD_PMU,
  LAST_FIELD_OF_EVENT = FIELD_PMU,
  FIELD_FREQUENCY,
  FIELD_CPUS,
  FIELD_RING_SIZE,
  FIELD_WALL,
};

struct event_spec {
  // The description, which points into the config. With no tracepoint or raw event it is a counter.
  int index;          // Zero for the timebase, and from one for its followers.
  char *name;         // For the trace. May be null.
  const char *typed;  // For messages, if a flag gave it.
  Pb__Counter counter;
  Pb__Tracepoint *tracepoint;
  Pb__RawEvent *raw;
  Pb__Modifier *modifiers;
  size_t modifier_count;

  struct perf_event_attr attr;  // What resolving gives: the type, the configs and the exclusions.
};

// Checks the description and looks it up in tracefs or sysfs.
bool event_spec_resolve(struct event_spec *spec, struct error *error);

// Whether the event counts nanoseconds of CPU time.
bool event_spec_is_clock(const struct event_spec *spec);

// Whether the event needs a counter of a PMU.
static inline bool event_spec_is_hardware(const struct event_spec *spec) {
  return spec->attr.type != PERF_TYPE_SOFTWARE && spec->attr.type != PERF_TYPE_TRACEPOINT;
}

// Where tracefs is mounted, or null. Call libtracefs only after this has found it.
const char *event_spec_find_tracefs(void);
