// A failure of set-up code, as a message that names the cause and the remedy.
// The caller provides the struct, so reporting a failure allocates nothing.
#pragma once

#include <stdbool.h>

#include "src/base/macros.h"

struct error {
  char message[640];
  // The field of a config that the error is about, or zero. A flag and a config file have different
  // names for it, so the message has {} in its place until error_name_field.
  int field;
  int item;  // For a field of an item in a list, the index of that item.
};

// These return false, so that a function can fail with `return error_set(...)`.
PRINTF_LIKE(2) bool error_set(struct error *error, const char *format, ...);
bool error_out_of_memory(struct error *error);
// The format has {} before any text that a user gave.
PRINTF_LIKE(4) bool error_about(struct error *error, int field, int item, const char *format, ...);

// Completes the message of an error that is about a field.
PRINTF_LIKE(2) void error_name_field(struct error *error, const char *format, ...);
