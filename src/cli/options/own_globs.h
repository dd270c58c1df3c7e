// The option --mine, with which users say what is their own code.
#pragma once

#include "src/cli/options/arguments.h"

#define OWN_GLOBS_HELP \
  "      --mine GLOB       Your own code, by function, file, folder or module. May be repeated.\n"

enum { MAX_OWN_GLOBS = 64 };
typedef const char *own_globs[MAX_OWN_GLOBS + 1];

// Adds the option's value. A mistake ends the process.
void own_globs_take(own_globs *globs, const struct arguments *arguments);

static inline const char *const *own_globs_for_view(const own_globs *globs) {
  return **globs ? *globs : NULL;
}
