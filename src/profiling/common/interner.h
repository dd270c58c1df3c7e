// Gives each distinct value a small id, from 1 up, for as long as somebody holds a reference to
// it. An id is used again after its last release. All zeros is an empty interner.
#pragma once

#include "src/base/arena.h"
#include "src/base/hash_map.h"
#include "src/base/id_pool.h"

struct interned {
  uint32_t hash;
  uint32_t references;
  size_t size;
  uint8_t bytes[];  // Followed by a zero.
};

// Most of a look-up is the wait for its slot, so slots are half as large as a hash_map's.
struct interner_slot {
  uint32_t hash;
  uint32_t id;  // Zero in a free slot.
};

struct interner {
  struct interner_slot *slots;
  size_t slot_count;  // Zero or a power of two.
  VECTOR(struct interned *) by_id;
  struct id_pool ids;
  size_t count;
  struct arena kept;
};

// Returns a reference, or zero when out of memory.
uint32_t interner_add(struct interner *interner, const void *value, size_t size);

// The same, and cheaper, for an interner none of whose values is ever released.
uint32_t interner_keep(struct interner *interner, const void *value, size_t size);

// Zero if the value is not there. It takes no reference.
uint32_t interner_find(const struct interner *interner, const void *value, size_t size);

static inline struct interned *interner_get(const struct interner *interner, uint32_t id) {
  return interner->by_id.items[id];
}

static inline uint32_t interner_retain(struct interner *interner, uint32_t id) {
  if (id) interner_get(interner, id)->references++;
  return id;
}

// Zero is ignored. With the last value, all memory is given back.
void interner_release(struct interner *interner, uint32_t id);
void interner_deinit(struct interner *interner);
