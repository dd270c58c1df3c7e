// The bases by which the page of a diff judges: that of the whole, and those that `tperf diff`
// finds with -p or --thread for each process and thread that has much of the weight.
#pragma once

#include "src/report/formats.h"

struct page_thread {
  const char *process;
  const char *name;
  uint64_t weight;  // Of both sides.
};

// Prints the members `diffBases` and `marks` of the page's data, after a comma. It sorts the
// threads. False when out of memory.
bool page_bases_print(const struct page *page, struct page_thread *threads, size_t count,
                      FILE *out);
