// Samples less often where nearly all blocks are freed again, since those are most of the cost and
// none of a leak. Allocations are told apart by their caller and their size, which needs no stack.
// A sample at a level stands for at least the interval times two to that power.
#pragma once

#include "src/base/hash_map.h"
#include "src/profiling/memory/client/sampler.h"

enum { THINNING_KINDS = 1024 };

// All zeros is one that has had no sample. Only `level` may be read without the library's lock.
struct thinning {
  uint32_t live;  // Sampled blocks.
  uint32_t live_at_change, frees_since_change;
  _Atomic uint32_t level;
};

// Sizes within a quarter of each other are mostly of one kind.
static inline uint32_t thinning_kind_of(const void *caller, size_t size) {
  int dropped_bits = 61 - __builtin_clzll(size | 8);
  return hash_mix((uintptr_t)caller ^ size >> dropped_bits << 48 ^ (uint64_t)dropped_bits << 56) %
         THINNING_KINDS;
}

// For an allocation that the sampler has chosen.
static inline bool thinning_keeps(struct sampler *sampler, size_t size, uint32_t level) {
  return !level || sampler_random(sampler) % (sampler->interval_bytes << level) <
                       MAX(size, sampler->interval_bytes);
}

static inline void thinning_change(struct thinning *kind, uint32_t level) {
  kind->level = level;
  kind->live_at_change = kind->live;
  kind->frees_since_change = 0;
}

// A kind that starts to leak gets its precision back.
static inline void thinning_note_sample(struct thinning *kind) {
  enum { LEAST_GROWTH = 4 };
  if (++kind->live > kind->live_at_change + MAX(kind->live_at_change / 2, LEAST_GROWTH) &&
      kind->level)
    thinning_change(kind, kind->level - 1);
}

static inline void thinning_note_free(struct thinning *kind, uint32_t most_level) {
  enum { LEAST_FREES = 32 };
  kind->live--;
  if (++kind->frees_since_change > LEAST_FREES + 2 * kind->live && kind->level < most_level)
    thinning_change(kind, kind->level + 1);
}
