// What people call events, for those who write traces and those who read them.
#pragma once

#include "protos/events.pb-c.h"

// The kernel samples a clock no more often than this, whatever period it is given.
enum { MIN_CLOCK_PERIOD_NS = 10000 };
// Under this period, an interrupt can outlast several periods, as it does in virtual machines. A
// sample then stands for the time that the clock has counted since the last.
enum { SHORT_CLOCK_PERIOD_NS = 100000 };

enum { LAST_COUNTER = PB__COUNTER__SW_DUMMY };

struct counter_facts {
  const char *name;  // As `perf` spells it. Null if there is no such counter.
  uint32_t type;     // This and the next are for perf_event_open(2).
  uint32_t config;
};
struct counter_facts event_names_of_counter(Pb__Counter counter);
