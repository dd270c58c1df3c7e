// The layouts of the processes whose frames a source of samples copies. A process is known by the
// address of its vDSO, which its forks share and an exec changes. Without random addresses several
// have the same, so a copier tries each slot that matches.
//
// The table has a fixed size and no pointers, and all zeros is an empty one. A BPF program may read
// it while one thread writes: in a slot that is being changed, it finds no frames or broken ones.
#pragma once

#include "src/profiling/unwind/runtime_data.h"

enum { LAYOUT_SETS = 512, LAYOUT_WAYS = 4 };

struct layout_slot {
  __u64 vdso_plus_one;  // Zero while the layout is not set.
  struct runtime_layout layout;
};

struct layout_table {
  __u64 added_count;
  struct layout_slot sets[LAYOUT_SETS][LAYOUT_WAYS];
};

static inline __u32 layout_table_set_of(__u64 vdso) {
  return (vdso * 0x9e3779b97f4a7c15 >> 32) % LAYOUT_SETS;
}

// A process that loses its slot to a newer one is found again by its next sample.
static inline void layout_table_add(struct layout_table *table, __u64 vdso,
                                    const struct runtime_layout *layout) {
  struct layout_slot *set = table->sets[layout_table_set_of(vdso)];
  struct layout_slot *slot = &set[table->added_count % LAYOUT_WAYS];
  for (struct layout_slot *each = set; each < set + LAYOUT_WAYS; each++) {
    if (!each->vdso_plus_one) slot = each;
    if (each->vdso_plus_one == vdso + 1 && !__builtin_memcmp(&each->layout, layout, sizeof *layout))
      return;
  }
  table->added_count++;
  __atomic_store_n(&slot->vdso_plus_one, 0, __ATOMIC_SEQ_CST);
  slot->layout = *layout;
  __atomic_store_n(&slot->vdso_plus_one, vdso + 1, __ATOMIC_RELEASE);
}
