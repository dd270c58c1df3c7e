#include "src/report/model/clock_time.h"

#include "src/base/clock.h"
#include "test/unit/unit.h"

enum { NOW = 1798891200 };  // 2027-01-02 12:00:00 UTC

static void use_central_europe(void) { setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1); }

TEST(each_way_to_write_a_time_gives_its_moment) {
  static const char *const rows[][2] = {
      {"14:30", "2027-01-02 14:30:00 CET"},
      {"9:05:07", "2027-01-02 09:05:07 CET"},
      {"2:30 PM", "2027-01-02 14:30:00 CET"},
      {"12am", "2027-01-02 00:00:00 CET"},
      {"14:30Z", "2027-01-02 15:30:00 CET"},
      {"14:30 UTC+2", NULL},
      {"14:30 UTC+02", "2027-01-02 13:30:00 CET"},
      {"2026-07-01", "2026-07-01 00:00:00 CEST"},
      {"2026-07-01T08:00:00.250Z", "2026-07-01 10:00:00 CEST"},
      {"2026-07-01 08:00:00,250", "2026-07-01 08:00:00 CEST"},
      {"2026-07-01t08:00-05:00", "2026-07-01 15:00:00 CEST"},
      {"2026/7/1 8:00", "2026-07-01 08:00:00 CEST"},
      {"1.7.2026 8:00", "2026-07-01 08:00:00 CEST"},
      {"Jul 1 08:00:00", "2026-07-01 08:00:00 CEST"},
      {"July 1, 2026 at 8 am", "2026-07-01 08:00:00 CEST"},
      {"Jan 1 8 pm", "2027-01-01 20:00:00 CET"},
      {"Wed Jul  1 08:00:00 UTC 2026", "2026-07-01 10:00:00 CEST"},
      {"Wed, 01 Jul 2026 08:00:00 +0000", "2026-07-01 10:00:00 CEST"},
      {"2026-10-25 02:30 CEST", "2026-10-25 02:30:00 CEST"},
      {"2026-10-25 02:30 CET", "2026-10-25 02:30:00 CET"},
      {"yesterday 23:00", "2027-01-01 23:00:00 CET"},
      {"8:00 today", "2027-01-02 08:00:00 CET"},
      {"now", "2027-01-02 13:00:00 CET"},
      {"5 minutes ago", "2027-01-02 12:55:00 CET"},
      {"2h ago", "2027-01-02 11:00:00 CET"},
      {"@1798891260", "2027-01-02 13:01:00 CET"},
      {"01/02/2027", NULL},
      {"2027-02-30", NULL},
      {"25:00", NULL},
      {"14:30 PST", NULL},
      {"monday 14:30", NULL},
      {"14:30 15:00", NULL},
      {"soon", NULL},
      {"", NULL},
  };
  use_central_europe();
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    struct clock_time time;
    bool is_read = clock_time_parse(rows[i][0], NOW, &time);
    if (is_read != (rows[i][1] != NULL)) fail_msg("'%s' gives %d", rows[i][0], is_read);
    if (!is_read) continue;
    uint64_t time_ns = clock_time_resolve(&time, NOW * NS_PER_S, 0);
    assert_string_equal(clock_time_format(CLOCK_FOR_PEOPLE, time_ns).text, rows[i][1]);
  }
}

TEST(a_fraction_counts_and_a_day_may_have_25_hours) {
  struct clock_time time;
  use_central_europe();
  assert_true(clock_time_parse("2026-10-25 00:00:00.25", NOW, &time));
  assert_int_equal(clock_time_resolve(&time, 0, 0) % NS_PER_S, NS_PER_S / 4);
  assert_int_equal(clock_time_resolve(&time, 0, 1) - clock_time_resolve(&time, 0, 0),
                   NS_PER_S * 25 * 3600);
}
