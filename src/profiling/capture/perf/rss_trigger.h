// The synthetic event rss_stat_throttled, and the histogram trigger that feeds it. The trigger
// costs CPU on every change of any process's memory, so it exists only while an instance uses it.
//
// A file under /run records what we made, with the boot id. Each user holds a shared lock on it,
// which the kernel drops if the user is killed. Whoever finds no other user removes what the file
// lists. Instances in one process and in several are therefore alike.
#pragma once

#include "src/profiling/common/trace_notes.h"
#include "src/profiling/perf/event_config.h"

// All zeros is a trigger that is not held.
struct rss_trigger {
  bool is_held;
  int state;
};

// If the config has the event, this holds the trigger. Where that cannot work, it says so and puts
// kmem/rss_stat in the event's place.
void rss_trigger_prepare(struct rss_trigger *trigger, struct event_config *config,
                         struct trace_notes *notes);

// Puts the trigger back if another program has removed it.
void rss_trigger_check(struct rss_trigger *trigger, struct trace_notes *notes);

// The perf events on it must be closed first.
void rss_trigger_release(struct rss_trigger *trigger);

// Removes what a process of ours left behind when it was killed.
void rss_trigger_clean_up(void);
