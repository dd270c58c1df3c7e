#include "src/profiling/runtimes/names.h"

static bool matches(const char *text, const char *pattern) {
  if (*pattern == '^') {
    for (pattern++; *pattern && *pattern == *text && strcmp(pattern, "$") != 0; pattern++) text++;
    return !*pattern || (!*text && !strcmp(pattern, "$"));
  }
  size_t length = strlen(pattern) - 1;
  if (pattern[length] == '$') {
    size_t text_length = strlen(text);
    return text_length >= length && !memcmp(text + text_length - length, pattern, length);
  }
  return strstr(text, pattern) || (*pattern == '/' && text_starts_with(text, pattern + 1));
}

bool names_match(const char *text, const char *const *patterns) {
  for (; *text && patterns && *patterns; patterns++)
    if (matches(text, *patterns)) return true;
  return false;
}
