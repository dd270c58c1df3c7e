#include "src/profiling/runtimes/names.h"

static bool matches(const char *text, const char *pattern) {
  bool is_at_start = *pattern == '^';
  if (is_at_start && *text != pattern[1]) return false;
  size_t length = strlen(pattern += is_at_start) - 1, text_length = strlen(text);
  if (pattern[length] == '$')
    return (is_at_start ? text_length == length : text_length >= length) &&
           !memcmp(text + text_length - length, pattern, length);
  if (is_at_start) return text_starts_with(text, pattern);
  return strstr(text, pattern) || (*pattern == '/' && text_starts_with(text, pattern + 1));
}

bool names_match(const char *text, const char *const *patterns) {
  for (; patterns && *patterns; patterns++)
    if (matches(text, *patterns)) return true;
  return false;
}
