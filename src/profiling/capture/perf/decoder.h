// Turns the records in an event set's rings into calls of a capture's sink, in the order of time,
// and keeps count of what the rings have lost. It belongs to the loop thread.
#pragma once

#include "src/profiling/capture/perf/awake_times.h"
#include "src/profiling/capture/perf/remainders.h"

struct decoder {
  // The caller sets these, and zeroes the rest:
  struct capture *capture;
  struct event_set *events;
  bool repeats_changes;  // Whether another decoder gives the sink the same changes.

  size_t merged_cpus;
  uint64_t real_time_offset_ns;
  double running_share;  // For events that tasks inherit, as in event_set_read_running_share.
  uint64_t next_share_at_ns;
  uint64_t announced_lost_changes;
  struct remainders remainders;
  struct awake_times awake_times;
  _Alignas(
      8) uint8_t scratch[2][MAX_RECORD_BYTES];  // For the present record, and for looking ahead.
};

// Prepares a pass over what has been written so far, and adds any new rings to the merge, which
// several decoders may share. The caller then begins that.
void decoder_begin_pass(struct decoder *decoder, struct merge *merge, uint64_t now_ns);
// Reads on. False if it stopped at the limit of one turn, with more to read.
bool decoder_take_turn(struct merge *merge, const struct capture *capture);

void decoder_end_pass(struct decoder *decoder);
void decoder_release(struct decoder *decoder);

// These two serve the capture's operations `look_ahead` and `flush`. The second adds this decoder's
// missed periods and skipped samples to the capture's.
bool decoder_look_ahead(struct decoder *decoder, pid_t pid, struct address_space **space);
void decoder_collect_losses(struct decoder *decoder);
