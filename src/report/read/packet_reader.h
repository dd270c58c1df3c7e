// Adds the packets of a trace to a profile. The same samples are kept and dropped as by Perfetto's
// trace processor.
#pragma once

#include "src/report/read/task_names.h"
#include "src/report/read/trace_stream.h"
#include "src/report/read/wait_reader.h"

// Enough to tell a leak from a cache.
enum { TREND_INTERVALS = 50 };

struct read_options {
  const char *event;            // A timebase or a follower. Null for every timebase.
  bool by_thread;               // Whether totals are kept apart by thread.
  uint64_t from_ns;             // Since the start of the recording. A wait is cut to the range.
  uint64_t to_ns;               // Zero for its end.
  uint32_t timeline_intervals;  // At most so many. Zero for no timeline.
  uint32_t heap_intervals;      // The same, for a heap alone.
  bool times_all_measures;      // Of a heap. Otherwise the timeline has only the event's.
  bool keeps_samples;           // Whether to fill the profile's `timed_samples`.
  size_t most_spans;            // As in a wait_reader.
  bool keeps_runs;              // Whether to fill the profile's `run_totals`.
  bool needs_times;             // Whether a file that has only sums is refused.
  bool hides_inlined;  // For other tools' files, whose inlined functions are frames like any other.
};

// Samples of one thread that follow each other with one time.
struct sample_run {
  uint64_t tid, timestamp, count;
};

// The caller sets the first two fields, and zeroes the rest.
struct packet_reader {
  struct profile *profile;
  struct read_options options;

  // Of the recording:
  struct task_names tasks;
  struct sample_run run;
  struct wait_reader waits;

  // Of the present file:
  struct hash_map sequences;
  uint64_t starts_ns[8];    // By clock. Zero until known.
  uint64_t offset_ns;       // Of its start, from that of the recording.
  uint64_t file_length_ns;  // Up to the last event that says that tracing has started or ended.
  uint64_t latest_ns;       // Of its samples, since the start of the recording.
  uint32_t labels;
};

void packet_reader_deinit(struct packet_reader *reader);

// Prepares for another file, which starts a recording, or continues the last so long after its
// start.
void packet_reader_next_file(struct packet_reader *reader, bool is_continued, uint64_t offset_ns);

// Reads a file's first clocks, and closes the descriptor. Those that it lacks are zero.
struct trace_start {
  uint64_t boot_ns;
  uint64_t real_ns;
};
struct trace_start packet_reader_peek_start(int fd);

// The context is the reader. False if the packet is malformed. Compressed packets must have been
// inflated before.
trace_stream_visitor packet_reader_visit;
