#include "src/profiling/memory/heap_config.h"

#include "test/unit/unit.h"

static bool names(char *pattern, const char *program) {
  return heap_config_names(&(struct heap_config){.programs = {&pattern, 1}}, 1, program);
}

TEST(plain_names_lose_folders_and_versions_and_globs_do_not) {
  assert_true(names("server", "/usr/bin/server"));
  assert_true(names("/opt/server@1.0", "./server@2"));
  assert_true(names("ser*", "/usr/bin/server"));
  assert_true(names("/usr/*", "/usr/bin/server"));
  assert_false(names("/opt/*", "/usr/bin/server"));
  assert_false(names("serve", "server"));
  assert_false(names("*", ""));
}
