#include "src/cli/options/diff_sides.h"

// Names that start alike for less than this may do so by chance.
enum { LEAST_COMMON_BYTES = 3 };

static size_t common_length(const char *left, const char *right) {
  size_t length = 0;
  while (left[length] && left[length] == right[length]) length++;
  return length;
}

// Whether two names belong together, and the third to neither.
static bool are_closer(const char *left, const char *right, const char *other) {
  if (trace_paths_are_of_series(left, right)) return !trace_paths_are_of_series(left, other);
  size_t inside = common_length(left, right), outside = common_length(left, other);
  return inside >= outside + LEAST_COMMON_BYTES ||
         (inside > outside && memchr(left + outside, '/', inside - outside));
}

size_t diff_sides_count_old(char *const *words, size_t count, const char *new_trace) {
  const char *other = new_trace ?: words[count - 1];
  size_t old = 1;
  // With the new side named already, even a file of its series is there for the flag's sake.
  while (old < count && (are_closer(*words, words[old], other) ||
                         (new_trace && trace_paths_are_of_series(*words, words[old]))))
    old++;
  return new_trace ? old : MIN(old, MAX(count - 1, 1));
}

bool diff_sides_are_alike(char *const *words, size_t count, const char *other) {
  for (size_t i = 1; i < count; i++)
    if (!are_closer(*words, words[i], other)) return false;
  return true;
}
