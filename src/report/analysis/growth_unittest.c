#include "src/report/analysis/growth.h"

#include "src/base/clock.h"
#include "test/unit/unit.h"

#define JUDGE(...) \
  growth_judge((int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})), NS_PER_S)

TEST(a_leak_has_its_rate_also_after_a_large_start) {
  struct growth_trend trend = JUDGE(300, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 4);
  assert_int_equal(trend.kind, TREND_STEADY);
  assert_int_equal(trend.per_second, 10);
}

TEST(a_cache_that_fills_and_then_turns_over_is_no_leak) {
  struct growth_trend trend = JUDGE(50, 50, 50, 5, -4, 3, -5, 6, -2, 1, -3, 2, 0);
  assert_int_equal(trend.kind, TREND_FILLED_ONCE);
  assert_int_equal(trend.settled_ns, 3 * NS_PER_S);
}

TEST(a_late_burst_is_neither) {
  assert_int_equal(JUDGE(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 90, 0, 0).kind, TREND_UNEVEN);
  assert_int_equal(JUDGE(10, 10, 10).kind, TREND_UNKNOWN);
}
