#include "src/profiling/symbols/jit_map.h"

#include "test/unit/unit.h"

TEST(a_later_line_wins_and_an_unfinished_one_waits) {
  const char text[] = "100 40 old\nnonsense\n0x200 10 two words\r\n120 40 new\n300 10 half";
  struct range_map map = {0};
  struct jit_map_progress progress = jit_map_parse(&map, text, strlen(text));
  assert_string_equal(text + progress.bytes, "300 10 half");
  assert_int_equal(progress.bad_lines, 1);
  assert_true(!range_map_find(&map, 0x100) && !range_map_find(&map, 0x210) &&
              !range_map_find(&map, 0x300));
  assert_string_equal(range_map_find(&map, 0x15f)->name, "new");
  assert_string_equal(range_map_find(&map, 0x200)->name, "two words");
  range_map_clear(&map);
}

TEST(a_full_map_takes_no_name_and_keeps_no_old_one) {
  struct range_map map = {0};
  jit_map_parse(&map, "100 40 old\n", 11);
  map.bytes += 1024 * MIB;
  assert_int_equal(jit_map_parse(&map, "100 40 new\n", 11).bad_lines, 1);
  assert_null(range_map_find(&map, 0x100));
}
