#include "src/profiling/perf/legacy_config.h"

#include "test/unit/unit.h"

TEST(words_may_be_quoted_and_repeated) {
  struct event_config config = {0};
  struct error error;
  assert_true(legacy_config_parse(&config,
                                  " symbol_dir='/a b'\r\nsymbol_dir=/c\\ d stack_bytes=65536 "
                                  "cgroup=/sys/fs/cgroup/x/ inline_frames=off",
                                  &error));
  assert_string_equal(config.frames.symbol_folders, "/a b:/c d:");
  assert_string_equal(config.cgroup_glob, "/x");
  assert_true(config.capture.stack_bytes == 65536 && config.frames.hides_inlined);
  event_config_deinit(&config);
}

TEST(a_mistake_is_named) {
  const char *cases[][2] = {{"off_cpu", "key=value"},       {"off_cpu=maybe", "on or off"},
                            {"symbol_dir=a", "absolute"},   {"cgroup='a", "quote"},
                            {"descendants_of=0", "from 1"}, {"cgroup=a cgroup=b", "once"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    struct event_config config = {0};
    struct error error;
    assert_false(legacy_config_parse(&config, cases[i][0], &error));
    assert_contains(error.message, cases[i][1]);
    event_config_deinit(&config);
  }
}
