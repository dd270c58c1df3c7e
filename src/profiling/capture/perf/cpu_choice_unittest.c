#include "src/profiling/capture/perf/cpu_choice.h"

#include "test/unit/unit.h"

TEST(lists_of_cpus) {
  static struct cpu_mask mask;
  assert_true(cpu_choice_parse_list("0-1,4,6-7\n", &mask));
  assert_int_equal(mask.end, 8);
  assert_memory_equal(mask.has, ((bool[]){1, 1, 0, 0, 1, 0, 1, 1}), 8);
  assert_false(cpu_choice_parse_list("0-", &mask) || cpu_choice_parse_list("9000", &mask));
}

TEST(an_id_is_matched_by_its_start) {
  assert_true(cpu_choice_matches_id(0x410fd083, "41d08") &&
              cpu_choice_matches_id(0x410fd083, "41d0803"));
  assert_false(cpu_choice_matches_id(0x410fd083, "41d05"));
}
