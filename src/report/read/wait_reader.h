// Follows each thread's waits through a recording: how many a sample stands for, what ended them,
// and which of them and of the stretches between them are the longest. All zeros is a fresh one.
#pragma once

#include "src/profiling/waits/own_fields.h"
#include "src/report/model/profile.h"

struct wait_reader {
  uint32_t part;            // Rises with each file, also of several that are joined into one.
  size_t most_spans;        // Of each kind. With zero, enough for a summary.
  struct hash_map threads;  // By tid.
  struct hash_map reasons;  // By stack, for traces that have none.
};

// A sample of a profile that has waits.
struct wait_sample {
  struct profile_key key;
  uint32_t tid;
  uint64_t timestamp;  // On the trace's own clock.
  uint64_t time_ns;    // The same since the start of the recording.
  uint64_t weight;     // Before it is cut to the range.
  struct own_fields own;
};

// Prepares for another recording.
void wait_reader_reset(struct wait_reader *reader);

// Traces of format 2 have no reasons, so theirs come from the stack alone.
enum wait_reason wait_reader_guess_reason(struct wait_reader *reader, struct profile *profile,
                                          uint32_t stack);

void wait_reader_take_waker(struct wait_reader *reader, struct profile *profile,
                            const struct wait_sample *sample);

// For each running sample and each wait in the range.
void wait_reader_follow(struct wait_reader *reader, struct profile *profile,
                        const struct wait_sample *sample);

// The total already has so much weight of the sample: of the wait itself, or of its time in the run
// queue.
void wait_reader_take_part(struct wait_reader *reader, struct profile *profile,
                           const struct wait_sample *sample, uint32_t total, uint64_t weight);
