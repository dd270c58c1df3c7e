// Turns the kernel's records, in the order of time, into changes of the process table and into
// jobs and entries for the unwind queue. It belongs to the loop thread.
#pragma once

#include "src/profiling/capture/perf/event_set.h"
#include "src/profiling/common/trace_notes.h"
#include "src/profiling/perf/entries.h"
#include "src/profiling/process/process_table.h"

struct intake {
  // Set by the user, in a struct that is otherwise all zeros:
  struct event_set *events;
  struct unwind_feed *feed;
  struct sample_totals *totals;
  struct trace_notes *notes;
  const uint64_t *epoch;  // Names are written again when this changes. Never zero.

  struct process_table processes;
  struct merge merge;
  size_t merged_cpus;
  uint64_t realtime_offset_ns;
  bool is_out_of_time;  // Set by the user at a stop. What the rings still hold then counts as lost.
  bool elides;          // Whether only the last of a run of samples out of scope matters.
  uint64_t
      blind_until_ns;  // Zero unless changes were lost, in which case none is known before this.
  uint64_t announced_lost_changes;
  struct hash_map blocked;  // Threads whose return to a CPU is awaited.
  _Alignas(8) uint8_t scratch[2][MAX_RECORD_BYTES];
};

void intake_init(struct intake *intake, struct scope *scope, bool is_of_new_processes);
void intake_deinit(struct intake *intake);

// Starts a pass over what has been written so far, on any CPU of the set.
void intake_begin_pass(struct intake *intake);

// Reads on. False if it stopped at the limit of one turn, with more to read.
bool intake_take_turn(struct intake *intake);

// For when processes may have changed without a record.
void intake_distrust_processes(struct intake *intake);

// Adds entries for the losses that the kernel has not reported yet.
void intake_collect_losses(struct intake *intake);

// Reads the counters of a config that polls.
void intake_poll(struct intake *intake);

// For intake's other files.
void intake_on_sample(struct intake *intake, struct cpu_events *events,
                      const struct perf_event_header *header);
void intake_on_switch(struct intake *intake, const struct cpu_events *events, uint16_t misc,
                      const struct side_record *record);
