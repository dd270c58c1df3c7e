#include "src/profiling/common/interner.h"

#include "test/unit/unit.h"

TEST(it_agrees_with_a_table_of_counts) {
  enum { VALUES = 200 };
  struct {
    uint32_t id, references;
  } model[VALUES] = {0};
  struct interner interner = {0};
  uint64_t seed = 3;
  for (int step = 0; step < 50000; step++) {
    uint32_t value = random_below(&seed, VALUES);
    if (model[value].references && random_below(&seed, 5) < 3) {
      interner_release(&interner, model[value].id);
      if (!--model[value].references) model[value].id = 0;
    } else {
      uint32_t id = interner_add(&interner, &value, sizeof value);
      assert_in_range(id, 1, VALUES);
      for (uint32_t other = 0; other < VALUES; other++)
        assert_int_equal(model[other].id == id, other == value && model[value].references);
      model[value].id = id;
      model[value].references++;
      assert_memory_equal(interner_get(&interner, id)->bytes, &value, sizeof value);
    }
    assert_int_equal(interner_find(&interner, &value, sizeof value), model[value].id);
  }
  for (uint32_t value = 0; value < VALUES; value++)
    while (model[value].references--) interner_release(&interner, model[value].id);
  assert_int_equal(interner.count + interner.by_id.capacity, 0);
}
