// What an instance adds to its frames at the stop: inlined functions and lines from DWARF, and
// names from JIT maps that were written only as their process ended. Helper processes look them up,
// one module at a time, while the loop goes on. It belongs to the loop thread.
#pragma once

#include <uv.h>

#include "src/profiling/common/address_query.h"
#include "src/profiling/common/frame_options.h"
#include "src/profiling/common/trace_notes.h"

struct stop_lookup {
  // The caller sets these, and zeroes the rest:
  struct trace_notes *notes;
  const struct frame_options *frames;
  void (*on_done)(struct stop_lookup *lookup);
  const char *remedy;            // For a lack of time.
  const char *missing_build_id;  // What the trace has for a file with none. May be null.

  VECTOR(uint8_t) is_asked;  // By frame. Each such frame holds a reference.
  size_t frame_count;
  struct hash_map by_mapping;
  VECTOR(struct lookup_questions *) remaining;  // The last is being looked up.
  uint64_t deadline_ms;
  struct address_query query;
  uint64_t query_deadline_ms;
  uint64_t progress;  // Of the query's helper, at the last check.
  uv_poll_t *poll;
  uv_timer_t *timer;
};

// Notes a frame that is in the trace.
void stop_lookup_add(struct stop_lookup *lookup, uint32_t frame);

// Writes what can be found well within the time-out of a stop, then calls `on_done` from the loop.
// False if it cannot start.
bool stop_lookup_write(struct stop_lookup *lookup, uv_loop_t *loop, uint64_t stopped_at_ms,
                       uint32_t timeout_ms);

// Both functions are allowed at any time.
void stop_lookup_end_now(struct stop_lookup *lookup);
void stop_lookup_deinit(struct stop_lookup *lookup);
