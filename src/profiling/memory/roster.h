// The processes that one instance profiles: it takes up those that the config names, and explains
// those that it cannot have. It belongs to the loop thread.
#pragma once

#include "src/profiling/memory/dump_writer.h"

struct heap_process_counts {
  uint64_t processes;
  uint64_t cut_short;    // Of those.
  uint64_t turned_away;  // Others, which were wanted.
};

struct heap_roster {
  // The caller sets these, and zeroes the rest:
  const struct heap_config *config;
  struct heap_registry *registry;
  struct unwind_feed *feed;
  struct dump_writer *writer;
  uv_async_t *waker;  // Sent when a target's ring has records.
  bool is_closed;     // Whether it takes no further targets.

  LIST_HEAD(, heap_target) targets;
  struct heap_process_counts counts;
  struct hash_map advised;  // By pid, or by the hash of a program's name.
};

void heap_roster_take_running(struct heap_roster *roster);

// Offers a process that has just started. It waits for our answer.
void heap_roster_take_new(struct heap_roster *roster, struct heap_process *process,
                          const struct buffer *cmdline);

// Says why a process that has just started cannot be profiled, if it was wanted.
void heap_roster_explain_turned_away(struct heap_roster *roster, pid_t pid,
                                     const struct buffer *cmdline, const char *reason);

// Says so if a finished profile misses most of the memory, once for each program.
void heap_roster_explain_unseen(struct heap_roster *roster, const struct heap_target *target);

// Says which wanted processes lack the library, or that none matched. The roster must be closed.
void heap_roster_explain_missing(struct heap_roster *roster);

void heap_roster_deinit(struct heap_roster *roster);
