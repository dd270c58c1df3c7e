// The processes that one instance profiles. The set attaches to those that the config names, and
// writes a note on each that cannot be profiled. It belongs to the loop thread.
#pragma once

#include "src/profiling/memory/dump_writer.h"

struct heap_process_counts {
  uint64_t processes;
  uint64_t cut_short;    // Those of `processes` whose profile ended early.
  uint64_t turned_away;  // Other processes, which were wanted but had an obstacle.
  struct heap_growth growth;
};

struct heap_target_set {
  // The caller sets these, and zeroes the rest:
  const struct heap_config *config;
  struct heap_registry *registry;
  struct unwind_feed *feed;
  struct dump_writer *writer;
  uv_async_t *waker;  // Sent when a target's ring has records.
  bool is_closed;     // Whether it takes no further targets.

  LIST_HEAD(, heap_target) list;
  struct heap_process_counts counts;
  struct hash_map advised;  // By pid, or by the hash of a program's name.
};

void heap_target_set_add_running(struct heap_target_set *set);

// If the new process is wanted, adds it or explains its obstacle.
void heap_target_set_offer(struct heap_target_set *set, struct heap_introduction introduction,
                           const struct buffer *cmdline);

// Names the command's descendants that a seccomp filter keeps from introducing themselves.
void heap_target_set_explain_sandboxed(struct heap_target_set *set);

// Says so if a finished profile misses most of the memory, once for each program.
void heap_target_set_explain_unseen(struct heap_target_set *set, const struct heap_target *target);

// Says which wanted processes lack the library, or that none matched. The set must be closed.
void heap_target_set_explain_missing(struct heap_target_set *set);

void heap_target_set_deinit(struct heap_target_set *set);
