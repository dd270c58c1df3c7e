#include "src/base/hash_map.h"

#include "test/unit/unit.h"

TEST(it_agrees_with_an_array) {
  enum { KEYS = 300 };
  uint32_t model[KEYS] = {0};
  struct hash_map map = {0};
  uint64_t seed = 1;
  for (uint32_t step = 1; step < 50000; step++) {
    uint64_t key = random_below(&seed, KEYS);
    if (random_below(&seed, 2)) {
      assert_true(hash_map_put_id(&map, key << 40, model[key] = step));
    } else {
      assert_int_equal((uintptr_t)hash_map_remove(&map, key << 40), model[key]);
      model[key] = 0;
    }
    key = random_below(&seed, KEYS);
    assert_int_equal(hash_map_get_id(&map, key << 40), model[key]);
  }
  hash_map_deinit(&map);
}

static bool is_odd(void *value, void *context UNUSED) { return (uintptr_t)value % 2; }

TEST(removing_by_a_condition_misses_nothing) {
  struct hash_map map = {0};
  for (uint32_t i = 1; i <= 1000; i++) hash_map_put_id(&map, i, i);
  hash_map_remove_if(&map, is_odd, NULL);
  for (uint32_t i = 1; i <= 1000; i++) assert_int_equal(hash_map_get_id(&map, i), i % 2 ? 0 : i);
  hash_map_deinit(&map);
}

TEST(it_shrinks_after_a_burst) {
  struct hash_map map = {0};
  for (uint32_t i = 1; i <= 50000; i++) hash_map_put_id(&map, i, i);
  for (uint32_t i = 11; i <= 50000; i++) assert_int_equal((uintptr_t)hash_map_remove(&map, i), i);
  for (uint32_t i = 1; i <= 10; i++) assert_int_equal(hash_map_get_id(&map, i), i);
  assert_in_range(map.capacity, 32, 1024);
  hash_map_deinit(&map);
}
