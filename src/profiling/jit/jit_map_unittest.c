#include "src/profiling/jit/jit_map.h"

#include "test/unit/unit.h"

TEST(without_times_an_address_has_a_name_only_if_all_its_lines_agree) {
  char text[] =
      "100 40 old\nnonsense\n0x200 10 two words\r\n120 40 new\n200 8 two words\n120 1 old\n300 10 "
      "half";
  const uint64_t addresses[] = {0xff, 0x100, 0x120, 0x15f, 0x160, 0x200, 0x300};
  const char *names[COUNT_OF(addresses)];
  jit_map_find_sole_names(text, strlen(text), addresses, COUNT_OF(addresses), names);
  assert_true(!names[0] && !names[2] && !names[4] && !names[6]);
  assert_string_equal(names[1], "old");
  assert_string_equal(names[3], "new");
  assert_string_equal(names[5], "two words");
}
