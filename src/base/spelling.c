#include "src/base/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_COMPARED_BYTES = 64 };

// Levenshtein's distance, whatever the case.
static size_t count_edits(const char *from, const char *to) {
  size_t row[MAX_COMPARED_BYTES + 1], length = strnlen(to, MAX_COMPARED_BYTES);
  for (size_t j = 0; j <= length; j++) row[j] = j;
  for (size_t i = 0; from[i] && i < MAX_COMPARED_BYTES; i++) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < length; j++) {
      size_t replaced =
          diagonal + (tolower((unsigned char)from[i]) != tolower((unsigned char)to[j]));
      diagonal = row[j + 1];
      row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
    }
  }
  return row[length];
}

static bool is_part_of(const char *word, const char *name) {
  return strlen(word) > 3 && strcasestr(name, word);
}

void spelling_offer(struct spelling *spelling, const char *name) {
  // A word that is a part of the name is nearer to it than the missing letters suggest.
  size_t edits = count_edits(spelling->word, name);
  if (is_part_of(spelling->word, name)) edits = MIN(edits, 3);
  // Of two names that are as near, more of the longer one is right.
  bool is_nearer = !spelling->nearest || edits < spelling->edits ||
                   (edits == spelling->edits && !is_part_of(spelling->word, name) &&
                    strlen(name) > strlen(spelling->nearest));
  if (!is_nearer) return;
  spelling->nearest = name;
  spelling->edits = edits;
}

const char *spelling_hint(struct spelling *spelling, const char *prefix, const char *otherwise) {
  size_t allowed = MIN((strlen(spelling->word) + 2) / 3, 3);
  if (!spelling->nearest ||
      (spelling->edits > allowed && !is_part_of(spelling->word, spelling->nearest)))
    return otherwise;
  snprintf(spelling->hint, sizeof spelling->hint, "; did you mean '%s%.200s'?", prefix,
           spelling->nearest);
  return spelling->hint;
}
