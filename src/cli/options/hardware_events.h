// The names that libpfm4 knows for hardware events, such as L1-dcache-load-misses or
// INST_RETIRED:ANY_P. Perfetto's own twenty counters are in src/tracing/event_names.h.
#pragma once

#include <stdbool.h>

#include "protos/events.pb-c.h"

// False if there is no such name for this CPU, or libpfm4 is not installed.
bool hardware_events_find(const char *name, Pb__RawEvent *raw);
