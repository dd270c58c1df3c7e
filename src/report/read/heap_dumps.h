// Turns the running totals in one sequence's heap dumps into a profile's weights. A dump comes in
// one or more packets, its parts. All zeros is a fresh one.
#pragma once

#include "protos/trace.pb-c.h"
#include "src/report/model/profile.h"
#include "src/report/read/iid_table.h"

struct heap_measures {
  uint64_t of[HEAP_MEASURE_COUNT];
  uint64_t sampled_blocks;
};

struct heap_pending_sample {
  uint64_t iid;
  uint32_t site;
  uint32_t thread;
  bool is_wanted;
  uint64_t length_ns;  // Since the state before. Zero for a peak, which has no time.
  struct heap_measures totals;
};

struct heap_dumps {
  struct interner sites;                // A process, a heap and a stack's iid.
  VECTOR(struct heap_measures) totals;  // The last of each site, by its id.
  // A stack may be defined after the part that uses it.
  VECTOR(struct heap_pending_sample) pending;
};

extern const char *const heap_measure_names[HEAP_MEASURE_COUNT];
void heap_dumps_add_events(struct profile *profile);

void heap_dumps_deinit(struct heap_dumps *dumps);

// Takes one part of a dump. Unless `is_wanted`, its totals only become the base of later ones.
void heap_dumps_add(struct heap_dumps *dumps, struct profile *profile, const Pb__HeapDump *dump,
                    uint32_t thread, bool is_wanted);

// Where a dump's changes go on the profile's timeline, if that has a `max_intervals`.
struct heap_moment {
  uint64_t time_ns;
  const char *measure;  // The name of the only one to keep, or null for all.
};

// Call it after the last part. The maps give the profile's stacks by iid: those that the dump
// itself defines, and those of its sequence. Returns how many sampled blocks were left out for lack
// of a stack. A later dump that has the stack makes up for them.
uint64_t heap_dumps_commit(struct heap_dumps *dumps, struct profile *profile,
                           const struct iid_table *own_stacks,
                           const struct iid_table *interned_stacks, struct heap_moment moment);
