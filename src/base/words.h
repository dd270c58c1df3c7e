// Cuts text into words as a shell does, but expands nothing.
#pragma once

#include <string.h>

#define WHITE_SPACE " \t\r\n\v\f"

// Copies `text` up to the first separator that no quotes or backslash protect, and returns where it
// stopped. `word` has room for all of `text`. Null if a quote is left open.
static inline const char *words_copy(const char *text, const char *separators, char *word) {
  char quote = 0;
  for (; *text && (quote || !strchr(separators, *text)); text++) {
    if (*text == quote) {
      quote = 0;
    } else if (!quote && (*text == '"' || *text == '\'')) {
      quote = *text;
    } else {
      text += *text == '\\' && text[1];
      *word++ = *text;
    }
  }
  *word = '\0';
  return quote ? NULL : text;
}
