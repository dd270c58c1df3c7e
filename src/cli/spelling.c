#include "src/cli/spelling.h"

#include <ctype.h>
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

void spelling_offer(struct spelling *spelling, const char *name) {
  // A word that is a part of the name is nearer to it than the missing letters suggest.
  size_t edits = count_edits(spelling->word, name);
  if (strlen(spelling->word) > 3 && strcasestr(name, spelling->word)) edits = MIN(edits, 3);
  if (spelling->nearest && edits >= spelling->edits) return;
  spelling->nearest = name;
  spelling->edits = edits;
}
