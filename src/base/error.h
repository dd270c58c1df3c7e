// A failure of set-up code, as a message that names the cause and the remedy.
// The caller provides the struct, so reporting a failure allocates nothing.
#pragma once

#include <stdbool.h>

#include "src/base/macros.h"

struct error {
  char message[640];
};

// Returns false, so that a function can fail with `return error_set(...)`.
PRINTF_LIKE(2) bool error_set(struct error *error, const char *format, ...);
bool error_out_of_memory(struct error *error);
