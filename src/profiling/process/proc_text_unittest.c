#include "src/profiling/process/proc_text.h"

#include "test/unit/unit.h"

TEST(a_name_may_look_like_the_fields_after_it) {
  struct proc_stat stat;
  assert_true(proc_parse_stat(
      "9 (a) Z 1 (b) R 7 0 0 0 0 2097152 0 0 0 0 0 0 0 0 0 0 0 0 5 0 0 0 0 0 64 0", &stat));
  assert_string_equal(stat.name, "a) Z 1 (b");
  assert_true(stat.parent == 7 && stat.first_stack_pointer == 64 && stat.is_kernel_thread &&
              !stat.is_zombie);
  assert_false(proc_parse_stat("9 (a) R 7", &stat));
}

TEST(a_thread_is_blocked_in_a_call_or_outside_any) {
  struct proc_blocked_call call;
  assert_true(proc_parse_blocked_call("202 0x1 0x2 0x3 0x4 0x5 0xf 0x7ffc0 0x4010\n", &call));
  assert_true(call.number == 202 && call.arguments[0] == 1 && call.arguments[5] == 15 &&
              call.sp == 0x7ffc0 && call.pc == 0x4010);
  assert_true(proc_parse_blocked_call("-1 0x7ffc0 0x4010\n", &call));
  assert_true(call.number == -1 && !call.arguments[0] && call.sp == 0x7ffc0 && call.pc == 0x4010);
  assert_false(proc_parse_blocked_call("running\n", &call));
}

TEST(only_executable_mappings_count) {
  struct mapping_report report;
  assert_true(proc_parse_mapping("1000-3000 r-xp 0000a000 fe:01 42      /my dir/a", &report));
  assert_true(report.end == 0x3000 && report.offset == 0xa000 && report.identity.major == 0xfe &&
              report.identity.inode == 42);
  assert_string_equal(report.path, "/my dir/a");
  assert_false(proc_parse_mapping("1000-3000 rw-p 00000000 00:00 0 ", &report));
  assert_false(proc_parse_mapping("1000-3000 r-x", &report));
}
