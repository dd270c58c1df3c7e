// Remembers what has failed, so that it is not tried again for a while. All zeros is an empty one.
#pragma once

#include <stdlib.h>

#include "src/base/hash_map.h"

struct back_off {
  struct hash_map ends;
};

static inline void back_off_clear(struct back_off *failures) { hash_map_free_all(&failures->ends); }

static inline void back_off_begin(struct back_off *failures, uint64_t key, uint64_t end_ns) {
  enum { MAX_FAILURES = 4096 };
  if (failures->ends.count > MAX_FAILURES) back_off_clear(failures);
  hash_map_put_copy(&failures->ends, key, &end_ns, sizeof end_ns);
}

static inline void back_off_end(struct back_off *failures, uint64_t key) {
  free(hash_map_remove(&failures->ends, key));
}

static inline bool back_off_lasts(const struct back_off *failures, uint64_t key, uint64_t now_ns) {
  const uint64_t *end_ns = hash_map_get(&failures->ends, key);
  return end_ns && now_ns < *end_ns;
}
