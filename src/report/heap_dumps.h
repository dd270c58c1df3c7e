// Turns the running totals in one sequence's heap dumps into a profile's weights. All zeros is a
// fresh one.
#pragma once

#include "protos/trace.pb-c.h"
#include "src/report/profile.h"

struct heap_change {
  uint64_t iid;
  uint32_t thread;
  uint64_t of[HEAP_MEASURE_COUNT];
};

struct heap_dumps {
  struct interner sites;               // A process, a heap and a stack's iid.
  VECTOR(struct heap_change) totals;   // The last of each, by its id.
  VECTOR(struct heap_change) pending;  // A stack may be defined after the part that uses it.
};

void heap_dumps_deinit(struct heap_dumps *dumps);

// Takes one part of a dump. Unless `is_wanted`, its totals only become the base of later ones.
void heap_dumps_add(struct heap_dumps *dumps, struct profile *profile, const Pb__HeapDump *dump,
                    uint32_t thread, bool is_wanted);

// After the last part. `stacks` gives the profile's stacks by iid.
void heap_dumps_commit(struct heap_dumps *dumps, struct profile *profile,
                       const struct hash_map *stacks);
