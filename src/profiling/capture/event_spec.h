// One event, from its description in a config to the numbers that perf_event_open(2) takes.
#pragma once

#include <linux/perf_event.h>

#include "protos/events.pb-c.h"
#include "src/base/error.h"

struct event_spec {
  // The description, which points into the config. With neither pointer it is the counter.
  char field[24];  // For messages: "timebase" or "followers[1]".
  Pb__Counter counter;
  Pb__Tracepoint *tracepoint;
  Pb__RawEvent *raw;
  const Pb__Modifier *modifiers;
  size_t modifier_count;

  struct perf_event_attr attr;  // What resolving gives: the type, the configs and the exclusions.
};

// Checks the description and looks it up in tracefs or sysfs. A raw event gets its type in place
// of its PMU's name, since that is what the trace records.
bool event_spec_resolve(struct event_spec *spec, struct error *error);

// Whether it counts nanoseconds of CPU time.
bool event_spec_is_clock(const struct event_spec *spec);

// Whether it needs a counter of a PMU.
static inline bool event_spec_is_hardware(const struct event_spec *spec) {
  return spec->attr.type != PERF_TYPE_SOFTWARE && spec->attr.type != PERF_TYPE_TRACEPOINT;
}

// Where tracefs is mounted, or null. Call libtracefs only after this has found it.
const char *event_spec_find_tracefs(void);
