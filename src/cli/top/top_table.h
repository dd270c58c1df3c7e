// The hottest functions of the last few seconds, for `tperf top`. All zeros is an empty table.
#pragma once

#include "src/report/text/text.h"

enum { TOP_SECONDS = 4 };

struct top_table {
  struct profile profiles[TOP_SECONDS];  // A profile for each second, the latest first.
  size_t seconds;
  struct text_report text;
};

// Takes over the profile of a second, and sums the last few again. False when out of memory.
bool top_table_add(struct top_table *table, struct profile *profile, size_t seconds);
void top_table_deinit(struct top_table *table);

// Such as "3950 samples, 3.95 s of cpu-clock".
const char *top_table_title(const struct top_table *table, struct buffer *out);
