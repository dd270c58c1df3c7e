// A seccomp filter may kill a program for a call that only this library makes. So we read each
// filter as the program installs it, and from then on do without the calls that it would punish.
// An inherited filter cannot be read. Filters are only ever added, though, so the environment can
// say how many are known to be safe. In a program that has more, the library makes no further call.
#pragma once

#include "src/profiling/memory/seccomp_filter.h"

// How many filters were safe at the program's start, or have been read since. The first call needs
// the environment, and must precede the library's other system calls.
int sandbox_count_known_filters(void);

// In place of that count, in an attached library: tperf has read the filters.
void sandbox_trust(int filters, unsigned forbidden_purposes);

// Whether a filter may punish the calls for any of these purposes. A fork keeps the answer.
bool sandbox_forbids(unsigned purposes);
