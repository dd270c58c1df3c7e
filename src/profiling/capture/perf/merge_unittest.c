#include "src/profiling/capture/perf/merge.h"

#include "test/unit/unit.h"

TEST(records_come_in_the_order_of_time_and_none_from_after_the_pass) {
  enum { RINGS = 37, WORDS = 512 };
  static struct merge_source sources[RINGS];
  static struct perf_event_mmap_page controls[RINGS];
  static uint64_t data[RINGS][WORDS];
  struct merge merge = {0};
  for (size_t i = 0; i < RINGS; i++) {
    sources[i].ring = (struct ring){&controls[i], (uint8_t *)data[i], .size = sizeof data[i]};
    assert_true(merge_add(&merge, &sources[i]));
  }
  uint64_t seed = 7, written = 0, read = 0, scratch[3];
  for (int pass = 0; pass < 300; pass++) {
    uint64_t before = written;
    for (uint32_t left = random_below(&seed, 400); left--;) {
      size_t i = random_below(&seed, RINGS);
      uint64_t record[] = {0, 0, ++written};
      memcpy(record, &(struct perf_event_header){PERF_RECORD_SAMPLE, 0, sizeof record}, 8);
      for (size_t j = 0; j < COUNT_OF(record); j++, controls[i].data_head += 8)
        data[i][controls[i].data_head / 8 % WORDS] = record[j];
    }
    uint64_t horizon = before + random_below(&seed, written - before + 1);
    merge_begin(&merge, horizon);
    for (struct merge_source *source; (source = merge_peek(&merge)); merge_advance(&merge)) {
      assert_int_equal(
          ((const uint64_t *)ring_record(&source->ring, source->ring.position, scratch))[2],
          ++read);
    }
    assert_int_equal(read, horizon);
  }
  merge_deinit(&merge);
}
