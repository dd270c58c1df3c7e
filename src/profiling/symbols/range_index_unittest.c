#include "src/profiling/symbols/range_index.h"

#include "src/base/hash_map.h"
#include "test/unit/unit.h"

TEST(an_index_finds_what_a_search_of_the_whole_table_does) {
  enum { COUNT = 3000 };
  static struct address_range ranges[COUNT];
  for (int gap_bits = 1; gap_bits < 50; gap_bits += 12) {
    for (uint64_t i = 0, start = 1000; i < COUNT; i++) {
      start += hash_mix(i) % (UINT64_C(1) << (i % 100 ? MIN(gap_bits, 8) : gap_bits));
      ranges[i] = (struct address_range){start, .size = hash_mix(~i) % 300};
    }
    struct range_index index = {0};
    range_index_init(&index, ranges, COUNT);
    assert_present(index.counts);
    for (size_t i = 0; i < COUNT; i++) {
      for (uint64_t address = ranges[i].start - 2; address < ranges[i].start + 400; address += 2)
        assert_int_equal(range_index_count_up_to(&index, ranges, COUNT, address),
                         ranges_count_up_to(ranges, COUNT, address));
    }
    free(index.counts);
  }
}
