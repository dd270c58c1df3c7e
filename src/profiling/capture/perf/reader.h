// Decides when an instance's rings are read: at each tick, when a ring of samples is filling
// up, and at once when a process changes, while /proc still shows it. It belongs to the loop
// thread.
#pragma once

#include "src/profiling/perf/intake.h"

struct reader {
  // Set by the user, in a struct that is otherwise all zeros:
  struct intake *intake;
  // Called when a pass has ended, before its entries are sent off. Returns whether they are urgent.
  bool (*on_pass)(struct reader *reader);

  uv_timer_t *tick;
  uv_timer_t *rest;  // Runs while changes do not wake us.
  uv_idle_t *turn;
  bool is_reading;
  uint64_t reading_since_ms;
  bool must_submit;
  uint64_t submitted_at_ms;
};

// The first tick comes after `phase_ms`.
bool reader_start(struct reader *reader, uv_loop_t *loop, uint64_t phase_ms);

// Watches the rings of CPUs that were added.
bool reader_watch_rings(struct reader *reader);

// Starts a pass over everything so far.
void reader_read_now(struct reader *reader);

// How long it has been reading without catching up.
uint64_t reader_lag_ms(const struct reader *reader);

// Must come before the events are closed.
void reader_deinit(struct reader *reader);
