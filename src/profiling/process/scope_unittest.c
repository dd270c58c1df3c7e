#include "src/profiling/process/scope.h"

#include "test/unit/unit.h"

static enum scope_verdict judge(const struct scope *scope, pid_t pid, const char *program) {
  struct buffer cmdline = {(uint8_t *)program, *program ? strlen(program) + 1 : 0, 0, false};
  return scope_judge(scope, &(struct scope_facts){pid, &cmdline, false});
}

TEST(exclusions_come_before_targets_and_those_before_shards) {
  struct scope scope = {.target_pids = {(int32_t[]){1, 2}, 2},
                        .excluded_pids = {(int32_t[]){2, 7}, 2},
                        .target_cmdlines = {(char *[]){"web*", "/opt/*"}, 2},
                        .excluded_cmdlines = {(char *[]){"*-test"}, 1},
                        .shard_count = 4,
                        .chosen_shard = 3};
  assert_true(judge(&scope, 1, "a") && judge(&scope, 4, "/bin/web1") &&
              judge(&scope, 4, "/opt/a/b") && judge(&scope, 11, ""));
  assert_false(judge(&scope, 2, "web") || judge(&scope, 1, "web-test") || judge(&scope, 7, "a") ||
               judge(&scope, 4, "/web/a"));
}

TEST(the_first_few_command_lines_are_admitted) {
  struct scope scope = {.additional_cmdline_count = 2};
  assert_int_equal(judge(&scope, 1, "a"), SCOPE_MAYBE);
  assert_int_equal(judge(&scope, 2, ""), SCOPE_OUT);
  for (const char *name = "abacb"; *name; name++) {
    assert_int_equal(
        scope_admit_additional(&scope, &(struct buffer){.data = (uint8_t *)name, .size = 1}),
        *name != 'c');
  }
  scope_deinit(&scope);
}
