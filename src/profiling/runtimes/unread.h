// The runtimes whose frames we do not read, so that a summary can say so and name what would help.
#pragma once

struct unread_runtime {
  const char *name;
  const char *path_glob;  // Its files, for FNM_EXTMATCH.
  const char *remedy;
};

enum { UNREAD_RUNTIME_COUNT = 6 };
extern const struct unread_runtime unread_runtimes[UNREAD_RUNTIME_COUNT];

// Null for any other file.
const struct unread_runtime *unread_runtime_of_module(const char *path);
