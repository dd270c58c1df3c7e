// What people call events, for those who write traces and those who read them.
#pragma once

#include "protos/events.pb-c.h"

// The timebase of a sequence whose counts are nanoseconds that threads spent blocked.
#define OFF_CPU_EVENT_NAME "off-cpu"

enum { LAST_COUNTER = PB__COUNTER__SW_DUMMY };

// The name that `perf` gives a counter, or null if there is no such counter.
const char *event_names_of_counter(Pb__Counter counter);
