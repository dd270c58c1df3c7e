#include "src/profiling/perf/options.h"

#include "test/unit/unit.h"

TEST(words_may_be_quoted_and_repeated) {
  struct perf_options options;
  struct error error;
  assert_true(perf_options_parse(&options,
                                 " symbol_dir='/a b'\r\nsymbol_dir=/c\\ d stack_bytes=65536 "
                                 "cgroup=/sys/fs/cgroup/x/ inline_frames=off",
                                 &error));
  assert_string_equal(options.symbol_folders, "/a b:/c d:");
  assert_string_equal(options.cgroup, "/x");
  assert_true(options.stack_bytes == 65536 && options.hides_inlined);
  perf_options_deinit(&options);
}

TEST(a_mistake_is_named) {
  const char *cases[][2] = {{"off_cpu", "key=value"},       {"off_cpu=maybe", "on or off"},
                            {"symbol_dir=a", "absolute"},   {"cgroup='a", "quote"},
                            {"descendants_of=0", "from 1"}, {"cgroup=a cgroup=b", "once"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    struct perf_options options;
    struct error error;
    assert_false(perf_options_parse(&options, cases[i][0], &error));
    assert_contains(error.message, cases[i][1]);
    perf_options_deinit(&options);
  }
}
