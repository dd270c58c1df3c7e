// Sorts the traces of a command line into the old and the new side of a diff. The shell turns
// `--diff old*.pftrace new*.pftrace` into one list, in which only the names show where the old end.
#pragma once

#include "src/report/read/trace_set.h"

// `words` is an old trace and the `count - 1` traces that directly follow it. `new_trace` is one
// that the command line names elsewhere, or null. Returns how many of the words are old traces.
size_t diff_sides_count_old(char *const *words, size_t count, const char *new_trace);

// Whether the names belong together, and `other` to none of them.
bool diff_sides_are_alike(char *const *words, size_t count, const char *other);
