// The processes that one instance profiles: it takes up those that the config names, and explains
// those that it cannot have. It belongs to the loop thread.
#pragma once

#include "src/profiling/memory/dump_writer.h"

struct heap_totals {
  uint64_t processes;
  uint64_t cut_short;  // Of those.
  uint64_t samples;
};

struct heap_roster {
  // Set by the user, in a struct that is otherwise all zeros:
  const struct heap_config *config;
  struct heap_registry *registry;
  struct heap_feed *feed;
  struct dump_writer *writer;
  uv_async_t *waker;  // Sent when a target's ring has records.
  bool is_closed;     // To further targets.

  LIST_HEAD(, heap_target) targets;
  struct heap_totals totals;
  struct hash_map advised;  // By pid.
};

void heap_roster_take_running(struct heap_roster *roster);

// Offers a process that has just started. It waits for our answer.
void heap_roster_take_new(struct heap_roster *roster, struct heap_process *process,
                          const struct buffer *cmdline);

// Says which wanted processes lack the library, or that none matched. The roster must be closed.
void heap_roster_explain_missing(struct heap_roster *roster);

void heap_roster_deinit(struct heap_roster *roster);
