// The ids that a profile has for one kind of a sequence's interned items. All zeros is empty.
#pragma once

#include "src/base/hash_map.h"
#include "src/base/vector.h"

struct iid_table {
  VECTOR(uint32_t) first;  // For the iids from 1 up that came in order, as most writers' all do.
  struct hash_map others;
};

static inline void iid_table_deinit(struct iid_table *table) {
  VECTOR_FREE(&table->first);
  hash_map_deinit(&table->others);
}

// Zero if the iid is not defined.
static inline uint32_t iid_table_get(const struct iid_table *table, uint64_t iid) {
  return iid - 1 < table->first.count ? table->first.items[iid - 1]
                                      : hash_map_get_id(&table->others, iid);
}

// An iid keeps its first meaning. False when out of memory.
static inline bool iid_table_define(struct iid_table *table, uint64_t iid, uint32_t id) {
  if (iid_table_get(table, iid)) return true;
  return iid == table->first.count + 1 ? VECTOR_PUSH(&table->first, id)
                                       : hash_map_put_id(&table->others, iid, id);
}
