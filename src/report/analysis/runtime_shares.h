// How much of a view goes to the collectors and compilers of runtimes, and how much to runtimes
// whose frames we do not read.
#pragma once

#include "src/profiling/runtimes/unread.h"
#include "src/report/model/view.h"

struct runtime_shares {
  uint64_t total;
  uint64_t duties[DUTY_COUNT];
  uint64_t unread[UNREAD_RUNTIME_COUNT];
};

// All zeros when out of memory.
struct runtime_shares runtime_shares_find(const struct profile *profile, const struct view *view);
