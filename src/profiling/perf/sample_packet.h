// Writes one sample as a packet, and counts it. It belongs to the loop thread.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/common/interned_output.h"
#include "src/profiling/perf/entries.h"
#include "src/profiling/unwind/inspection_job.h"
#include "src/profiling/waits/own_fields.h"
#include "src/profiling/waits/time_counters.h"

struct sample_head {
  uint64_t time_ns;
  pid_t pid, tid;
  uint32_t cpu;
  uint8_t cpu_mode;
  uint8_t skip_reason;
  bool has_task;
};

struct cpu_totals {
  uint64_t times_ns[TIME_COUNT], written_at_ns;  // These two are for a profile that has waits.
  // Each event's running total. Each part of a recording counts from zero.
  uint64_t last[MAX_EVENTS], at_part_start[MAX_EVENTS];
};

// The caller sets the first two, and zeroes the rest.
struct packet_writer {
  struct interned_output *output;
  struct sample_totals *totals;
  VECTOR(struct cpu_totals) cpus;
};

static inline struct sample_head sample_head_of(const struct entry *entry) {
  return (struct sample_head){entry->time_ns,
                              entry->pid,
                              entry->tid,
                              entry->cpu,
                              entry->cpu_mode,
                              entry->skip_reason,
                              entry->kind != ENTRY_POLLED};
}

// `own` may be null.
void packet_writer_write(struct packet_writer *writer, struct sample_head head,
                         const uint64_t *counts, size_t count, struct frame_stack stack,
                         const struct own_fields *own);

// Null when out of memory.
struct cpu_totals *packet_writer_totals(struct packet_writer *writer, uint32_t cpu_number);

// Makes the counts start from zero again.
void packet_writer_end_part(struct packet_writer *writer);
