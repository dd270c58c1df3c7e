// What we ask of the kernel for a config: the attributes of its events and the sizes of its rings.
#pragma once

#include "src/profiling/capture/perf/records.h"

// A record's size has 16 bits, and this leaves room for what comes with the stack.
enum { MAX_STACK_BYTES = 65280 };
enum { MIN_RING_BYTES = 128 * 1024 };
enum { CHANGES_RING_BYTES = 256 * 1024 };  // About 2,000 mappings, or 100 short processes.

enum { CONFIG_PAGE_BYTES = 4096 };  // The unit of ring_buffer_pages, on any machine.

// What a stack_copier changes about the events.
struct copier_needs {
  bool writes_samples;  // Otherwise the kernel does, each after the copier's receipt.
  size_t ring_bytes;    // For each CPU's ring of samples.
};

// The caller sets the first four and the layout's `read_format`, and event_attrs_plan the rest.
struct event_plan {
  const struct capture_config *config;
  const struct copier_needs *copier;  // Null if the kernel copies the stacks.
  bool inherits_readings;  // Whether an inherited event may carry its count, as from Linux 6.12.
  bool has_fields;         // Whether a tracepoint's are wanted.
  struct record_layout layout;
  size_t ring_bytes;
  uint32_t stack_bytes;
  bool has_reduced_stack;  // To fit the locked-memory limit.
};

// On one CPU. For a period of anything but time, this is a guess.
uint64_t event_attrs_samples_per_second(const struct capture_config *config);

// Sets the layout, and the sizes of rings and stacks for so many CPUs. Unless the config sets the
// ring, those of all CPUs take at most `lockable_bytes`.
void event_attrs_plan(struct event_plan *plan, size_t cpu_count, uint64_t lockable_bytes);

// Of the timebase or a follower.
struct perf_event_attr event_attrs_for_counting(const struct event_plan *plan, size_t index);
// Of the event that reports mappings, names, forks and exits.
struct perf_event_attr event_attrs_for_changes(const struct event_plan *plan);
// Of an event through which a copier writes its receipts, or wakes the capture.
struct perf_event_attr event_attrs_for_copier(const struct event_plan *plan, bool is_for_receipts);
// Of a ring's owner, which wakes its reader each time that so many bytes were written.
struct perf_event_attr event_attrs_for_ring(const struct event_plan *plan, uint32_t wake_bytes);

// How full a ring of samples is when it wakes the loop.
size_t event_attrs_wake_bytes(const struct event_plan *plan);
