// Sums a view's waits and tasks by their reason and their place, with who called there and who
// ended the waits.
#pragma once

#include "src/report/analysis/places.h"

// A share of a row. Of a caller, the frames are those up to the first in which the callers differ.
struct row_part {
  struct place_frame frames[MAX_PLACE_FRAMES - 1];
  uint32_t waker;  // A waker_kind. Only a WAKER_THREAD has a frame, its place.
  uint64_t weight;
};

typedef VECTOR(struct row_part) row_parts;  // The heaviest first.

struct wait_row {
  struct wait_row_key {
    struct place_frame frame;
    uint32_t call;
    uint8_t reason;
    bool is_task;
    uint16_t blocks_loop;  // Whether a task waits so that its event loop cannot run the others.
  } key;
  uint64_t heaviest_total;  // The key's call is that one's.
  uint64_t weight, count, longest;
  uint64_t shared_samples, doubtful_samples;  // These four are as in a profile_total.
  bool has_uncounted, is_longest_estimate;
  bool is_users;                  // Whether the place is a function of the user's, with a name.
  uint32_t thread, thread_count;  // The first is any one of them.
  row_parts callers, wakers;
};

struct wait_rows {
  VECTOR(struct wait_row) list;       // The heaviest first.
  uint64_t weights[2][REASON_COUNT];  // Of threads, and of tasks.
  size_t idle_threads;
  // What the threads that may hold an interpreter's lock run most, if no waker tells.
  struct place_frame likely_holder;
};

// `rows` must be all zeros before.
void wait_rows_find(struct wait_rows *rows, struct places *places);
void wait_rows_deinit(struct wait_rows *rows);
#define AUTO_WAIT_ROWS __attribute__((cleanup(wait_rows_deinit)))

// Where a thread keeps changing between short waits, the capture by stopping cannot say whose the
// unseen ones were.
bool wait_row_has_true_count(const struct wait_row *row);
