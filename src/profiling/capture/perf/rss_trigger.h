// The synthetic event rss_stat_throttled, and the histogram trigger that feeds it. The trigger
// costs CPU on every change of any process's memory, so it exists only while an instance uses it.
//
// A file under /run records what we made, with the boot id. Each instance that needs the trigger
// holds a shared lock on the file, which the kernel drops if its process is killed. The last to
// leave removes what the file lists, whether or not they are in one process.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/common/trace_notes.h"

// All zeros is a trigger that is not held.
struct rss_trigger {
  bool is_held;
  int state;
};

// If the config has the event, this holds the trigger. Where that cannot work, it says so and puts
// kmem/rss_stat in the event's place.
void rss_trigger_prepare(struct rss_trigger *trigger, struct capture_config *config,
                         struct trace_notes *notes);

// Puts the trigger back if another program has removed it.
void rss_trigger_check(struct rss_trigger *trigger, struct trace_notes *notes);

// The perf events on it must be closed first.
void rss_trigger_release(struct rss_trigger *trigger);

// Removes what a process of ours left behind when it was killed.
void rss_trigger_clean_up(void);
