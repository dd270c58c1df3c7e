// Prints a function's source and its instructions, each with its share of the function.
#pragma once

#include "src/report/annotation/annotate_code.h"
#include "src/report/text/text.h"

struct listing_options {
  struct text_style style;
  char source_folders[4096];  // Each ends with a colon.
  bool shows_all;             // Also the long stretches that have no samples.
};

// `whole` is the function's weight with its callees. False when out of memory.
bool annotate_listing_print(const struct annotation *annotation,
                            const struct listing_options *options, uint64_t whole);
