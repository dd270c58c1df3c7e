// How to get from the frame at one address to its caller, in 16 bytes, and the cache that holds
// such rules for a module. A warm frame is one lookup in it.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "src/base/hash_map.h"

enum rule_kind {
  RULE_NONE,
  // The frame's base is a register plus `base_offset`, and is the caller's stack pointer.
  RULE_FROM_SP,
  RULE_FROM_FP,
  RULE_LINK_REGISTER,  // As from the stack pointer, but the return address is not saved yet.
  RULE_ROOT,           // There is no caller.
  RULE_GENERAL,        // The CFI says more than a rule can.
  // The rest are for code without CFI. The next three are as the first three, but were derived from
  // the instructions, so the step must lead to an address after a call.
  RULE_DERIVED_FROM_SP,
  RULE_DERIVED_FROM_FP,
  RULE_DERIVED_LINK_REGISTER,
  RULE_FRAME_POINTER,
  RULE_INTERPRETER_FRAME,    // The same, and a runtime's reader knows what the frame runs.
  RULE_MAYBE_FRAME_POINTER,  // The frame pointer may be that of some outer function.
  RULE_NO_FRAME,             // An innermost function that seems to have pushed nothing.
  RULE_UNKNOWN_LEAF,  // An innermost function whose start is unknown. It may have RULE_FP_LOST.
  // The next four are for a JIT's function, whose frame pointer may be its caller's.
  RULE_FRAMELESS,  // As from the stack pointer, or with no `return_offset` from the link register.
  RULE_UNKNOWN_CALLER,   // The return address cannot be found.
  RULE_MAYBE_FRAMELESS,  // It either has a frame pointer, or has pushed at most that.
  RULE_UNKNOWN_JIT_FRAME,
  RULE_SIGNAL_RETURN,  // The stack holds the interrupted registers.
  RULE_NEW_THREAD,     // Just after clone(), where only the parent has a caller.
  RULE_BY_RUNTIME,     // A runtime's table of functions leaves the step to its reader.
  RULE_STEPPED,        // A runtime has already moved the registers to the caller.
  RULE_NO_DATA,
  RULE_BAD_DATA,
  RULE_UNREADABLE_FILE,
};

enum {
  RULE_MAX_BASE_OFFSET = (1 << 22) - 1,
  RULE_MAX_LOCATION = (1 << 24) - 1,
  RULE_FP_UNCHANGED = 0,
  RULE_FP_LOST = -2048,
};

struct rule {
  uint64_t key : 48;
  int64_t return_offset : 16;  // Of the return address, from the base, in bytes.
  uint64_t location : 24;
  uint64_t kind : 5;
  int64_t base_offset : 23;
  int64_t fp_words : 12;  // Where the caller's frame pointer is, in words from the base.
};

static inline bool rule_is_derived(struct rule rule) {
  return rule.kind >= RULE_DERIVED_FROM_SP && rule.kind <= RULE_DERIVED_LINK_REGISTER;
}

// A derived rule as the kind that CFI would have given. Any other stays as it is.
static inline struct rule rule_as_from_cfi(struct rule rule) {
  if (rule_is_derived(rule)) rule.kind -= RULE_DERIVED_FROM_SP - RULE_FROM_SP;
  return rule;
}

// All zeros is an empty cache.
struct rule_cache {
  struct rule *slots;
  size_t capacity;  // Zero or a power of two.
  size_t count;
};

static inline uint64_t rule_key(uint64_t offset) { return offset & ((UINT64_C(1) << 48) - 1); }

// The slot that holds the key, or the free one where it belongs. The cache must have slots.
static inline struct rule *rule_cache_slot(const struct rule_cache *cache, uint64_t key) {
  size_t mask = cache->capacity - 1, index = hash_mix(key) & mask;
  while (cache->slots[index].key != key && cache->slots[index].kind) index = (index + 1) & mask;
  return &cache->slots[index];
}

// Makes room for one more rule.
static inline bool rule_cache_reserve(struct rule_cache *cache) {
  if ((cache->count + 1) * 8 <= cache->capacity * 5) return true;
  struct rule_cache grown = {.capacity = cache->capacity ? cache->capacity * 2 : 64,
                             .count = cache->count};
  grown.slots = hash_allocate_slots(grown.capacity, sizeof *grown.slots);
  if (!grown.slots) return false;
  for (size_t i = 0; i < cache->capacity; i++) {
    if (cache->slots[i].kind) *rule_cache_slot(&grown, cache->slots[i].key) = cache->slots[i];
  }
  free(cache->slots);
  *cache = grown;
  return true;
}
