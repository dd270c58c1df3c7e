// Adds the packets of a trace to a profile. It keeps and drops the same samples as Perfetto's
// trace processor.
#pragma once

#include "src/report/profile.h"
#include "src/report/trace_stream.h"

struct timed_sample {
  struct profile_key key;
  uint32_t cpu;
  uint64_t time_ns;  // On the trace's own clock.
  uint64_t weight;
};

typedef VECTOR(struct timed_sample) timed_samples;

struct read_options {
  const char *event;            // A timebase or a follower. Null for every timebase.
  bool by_thread;               // Whether totals are kept apart by thread.
  uint64_t from_ns;             // Since the start of the trace.
  uint64_t to_ns;               // Zero for its end.
  uint32_t timeline_intervals;  // The most. Zero for no timeline.
  timed_samples *samples;       // Unless this is null, each sample is added to it too.
};

// The caller sets the first two fields, and zeroes the rest.
struct packet_reader {
  struct profile *profile;
  struct read_options options;

  struct hash_map sequences;
  struct hash_map processes;  // The present tasks, by id.
  struct hash_map threads;
  uint64_t starts_ns[8];  // Of the trace, by clock. Zero until known.
};

void packet_reader_deinit(struct packet_reader *reader);

// Its context is the reader. False if the packet is malformed. One of compressed packets is not
// opened here.
trace_stream_visitor packet_reader_visit;
