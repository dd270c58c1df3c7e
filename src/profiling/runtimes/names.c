#include "src/profiling/runtimes/names.h"

static bool matches(const char *text, const char *pattern) {
  size_t length = strlen(pattern) - 1;
  if (*pattern == '^') return text_starts_with(text, pattern + 1);
  if (pattern[length] == '$')
    return strlen(text) >= length && !memcmp(strchr(text, '\0') - length, pattern, length);
  return strstr(text, pattern) || (*pattern == '/' && text_starts_with(text, pattern + 1));
}

bool names_match(const char *text, const char *const *patterns) {
  for (; patterns && *patterns; patterns++)
    if (matches(text, *patterns)) return true;
  return false;
}
