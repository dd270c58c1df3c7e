// Finds the known name that is nearest to a misspelt one.
#pragma once

#include <stddef.h>

// The caller sets `word`, and zeroes the rest.
struct spelling {
  const char *word;
  const char *nearest;  // Null until a name is offered.
  size_t edits;
  char hint[256];
};

void spelling_offer(struct spelling *spelling, const char *name);

// "; did you mean 'NAME'?" with `prefix` before the name, or `otherwise` if no name is near.
const char *spelling_hint(struct spelling *spelling, const char *prefix, const char *otherwise);
