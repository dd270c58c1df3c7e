#include "src/profiling/process/process_table.h"

#include "test/unit/unit.h"

// No process has this id, so its command line cannot be read, as in the middle of an exec.
enum { PID = 1 << 30 };

static void look_ahead(struct process_context *context UNUSED,
                       struct future_visitor *visitor UNUSED) {}

TEST(an_exec_takes_no_additional_place_until_it_is_over) {
  struct scope scope = {.additional_cmdline_count = 1};
  struct process_table table;
  process_table_init(&table, (struct process_context){.scope = &scope, .look_ahead = look_ahead});
  process_table_on_exec(&table, PID, "known", 1);
  const struct mapping_report maps[] = {{.path = "/opt/known", .identity.inode = 1},
                                        {.path = "[vdso]"}};
  for (size_t i = 0; i < 2; i++) {
    process_table_on_map(&table, PID, PID, &maps[i], 2);
    assert_null(process_table_for_sample(&table, PID, PID, 0, true));
    assert_int_equal(scope.additional_cmdlines.count, 0);
  }
  assert_non_null(process_table_for_sample(&table, PID, PID, 0, false));
  assert_int_equal(scope.additional_cmdlines.count, 1);
  process_table_deinit(&table);
  scope_deinit(&scope);
}

RUN_TESTS(CASE(an_exec_takes_no_additional_place_until_it_is_over))
