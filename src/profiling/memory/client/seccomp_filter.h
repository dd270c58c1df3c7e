// Judges what a seccomp filter would do to a system call of which some arguments are not known.
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

#define ANY_VALUE INT64_MIN

struct planned_call {
  int number;
  int64_t arguments[4];  // Each may be ANY_VALUE, as the last two of a call always are.
};

// Whether any way through the filter ends the thread or signals it. In doubt, that is so.
bool seccomp_filter_may_kill(const struct sock_fprog *filter, const struct planned_call *call);
