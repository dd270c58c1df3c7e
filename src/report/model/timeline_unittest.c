#include "src/report/model/timeline.h"

#include "src/base/clock.h"
#include "test/unit/unit.h"

TEST(a_timeline_keeps_every_weight_as_it_widens) {
  struct timeline timeline = {.max_intervals = MAX_INTERVALS};
  uint64_t weight = 0, samples = 0, late_weight = 0;
  for (uint64_t second = 0; second < 3000; second++)
    assert_true(timeline_add(&timeline, 1, 1, second * NS_PER_S, 0, 7));
  assert_true(timeline_add(&timeline, 2, 1, 3005 * NS_PER_S, 25 * NS_PER_S, 25 * NS_PER_S));
  VECTOR_EACH (cell, &timeline.cells) {
    weight += cell->weight;
    samples += cell->samples;
    if (cell->interval == 300) late_weight += cell->weight;
  }
  assert_int_equal(timeline.interval_ns, 10 * NS_PER_S);
  assert_int_equal(timeline.cells.count, 300 + 3);
  assert_int_equal(weight, UINT64_C(3000) * 7 + 25 * NS_PER_S);
  assert_int_equal(samples, 3001);
  assert_int_equal(late_weight, 5 * NS_PER_S);
  timeline_deinit(&timeline);
}

TEST(a_timeline_gives_back_the_room_that_widening_makes) {
  struct timeline timeline = {.max_intervals = MAX_INTERVALS};
  for (uint64_t ms = 0; ms <= 2000; ms++)
    assert_true(timeline_add(&timeline, 1, 1, ms * NS_PER_MS, 0, 1));
  assert_int_equal(timeline.cells.count, 201);
  assert_in_range(timeline.cells.capacity, 201, 300);
  timeline_deinit(&timeline);
}

TEST(samples_past_what_a_cell_holds_and_out_of_order_all_count) {
  struct timeline timeline = {.max_intervals = 10};
  uint64_t samples[10] = {0};
  for (uint64_t i = 0; i < 200000; i++)
    assert_true(timeline_add(&timeline, 1, 1, i % 70000 ? 0 : 9 * NS_PER_MS, 0, 1));
  VECTOR_EACH (cell, &timeline.cells) samples[cell->interval] += cell->samples;
  assert_int_equal(samples[0], 200000 - 3);
  assert_int_equal(samples[9], 3);
  timeline_deinit(&timeline);
}
