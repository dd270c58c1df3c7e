// The blocks that are left out of those that a heap profile shows as not freed.
#pragma once

#include "src/report/model/view.h"

struct suppression {
  char *pattern;
  char *glob;  // For a function, a source file or a module anywhere in a stack.
};

struct suppressions {
  VECTOR(struct suppression) globs;
  bool hides_runtimes;  // What a runtime keeps for itself until the exit.
};

// A pattern is as LeakSanitizer's: any part of a name, with * for any text, and ^ and $ for its
// ends. False when out of memory.
bool suppressions_add(struct suppressions *suppressions, const char *pattern);
void suppressions_deinit(struct suppressions *suppressions);

// For a view's `hidden_stacks`. The caller frees the array, which is null when out of memory. Logs
// a warning if any patterns match nothing.
bool *suppressions_find(const struct suppressions *suppressions, const struct profile *profile);
