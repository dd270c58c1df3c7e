// Dates and times of day, as people write and read them. Without a zone they are in the local one.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

// All zeros is none.
struct clock_time {
  bool has_date, has_time, has_zone;
  struct tm fields;  // With a zone, tm_gmtoff is its offset.
  uint32_t nanoseconds;
};

// Words such as "yesterday", and a date with no year, count from `now`.
bool clock_time_parse(const char *text, time_t now, struct clock_time *time);

static inline bool clock_time_is_set(const struct clock_time *time) {
  return time->has_date || time->has_time;
}

// The moment so many days later. A time with no date takes that of `near_ns`. Both count
// nanoseconds since 1970.
uint64_t clock_time_resolve(const struct clock_time *time, uint64_t near_ns, int days);

struct clock_text {
  char text[64];
};
#define CLOCK_FOR_PEOPLE "%F %T %Z"
// In the local zone, by a format of strftime's.
struct clock_text clock_time_format(const char *format, uint64_t time_ns);
