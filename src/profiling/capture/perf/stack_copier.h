// A copier takes stacks in the kernel's place, and writes a receipt, which says where the bytes
// are, into the ring of samples. The loop thread owns it.
//
// Where it can, the copier writes the whole sample: one record, with the registers that the kernel
// adds, and the timebase's count in its receipt. It cannot read followers or a count that is summed
// over tasks, nor keep the kernel from sampling a tracepoint. Then the kernel writes a sample with
// no stack, which follows the receipt. For waits it has hooks of its own, and always writes all.
#pragma once

#include "src/profiling/capture/perf/cpu_events.h"
#include "src/profiling/capture/perf/event_attrs.h"

struct stack_copier {
  const struct copier_operations *operations;
  struct copier_needs needs;
};

struct copier_operations {
  // For each sampled CPU, before its events are enabled, and again if they are opened anew.
  bool (*attach)(struct stack_copier *copier, const struct cpu_events *events, struct error *error);
  // For the event of a task that is added later. False, with errno, on failure.
  bool (*attach_task)(struct stack_copier *copier, int leader);
  void (*set_enabled)(struct stack_copier *copier, bool is_enabled);

  void (*begin_pass)(struct stack_copier *copier);
  // Takes a record's raw data, from its size on. Returns the reading in it, which lasts until the
  // next call.
  struct group_reading (*take_receipt)(struct stack_copier *copier, struct cpu_events *events,
                                       struct cursor raw);
  // Gives the sample its stack, and hands it to the sink.
  void (*take_sample)(struct stack_copier *copier, struct cpu_events *events,
                      struct sample *sample);
  // Replaces take_sample for a sample that repeats another.
  void (*skip_sample)(struct stack_copier *copier, const struct cpu_events *events);
  // A ring of samples has lost records. Only the copier can tell how many samples that cost.
  void (*on_lost_records)(struct stack_copier *copier, struct cpu_events *events);
  // The scope may have changed for a process in a way that its samples do not show.
  void (*forget_verdicts)(struct stack_copier *copier);
  // Whether the samples that the sink holds back keep much of the copier's memory.
  bool (*is_short_of_memory)(struct stack_copier *copier);

  // Reports a CPU's remaining losses, and updates its `skipped_samples` from its timebase's count.
  void (*flush)(struct stack_copier *copier, struct cpu_events *events, uint64_t timebase_count);

  // Begins the waits that go on, and that it would otherwise sample only at their ends. All records
  // up to that time have been read.
  void (*report_open_waits)(struct stack_copier *copier, uint64_t read_until_ns);

  // These serve the capture's operations of like names.
  void (*adapt_copy_size)(struct stack_copier *copier, pid_t pid, uint32_t bytes, bool was_cut);
  void (*expect_runtime)(struct stack_copier *copier, uint32_t runtime);
  void (*learn_runtime)(struct stack_copier *copier, const struct found_runtime *found);
  bool (*watch_thread)(struct stack_copier *copier, pid_t tid);
  void (*close)(struct stack_copier *copier);
};

// A receipt on its own looks like a sample, but the word after its ids and its time, which is at
// this offset, is larger than a sample's can be.
static inline bool stack_copier_is_receipt(const struct perf_event_header *header, size_t offset) {
  return header->size >= offset + 8 && ((const uint64_t *)header)[offset / 8] >> 63;
}
