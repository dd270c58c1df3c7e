#include "src/base/error.h"

#include <stdio.h>

bool error_set(struct error *error, const char *format, ...) {
  CALL_WITH_FORMAT(vsnprintf, error->message, sizeof error->message);
  return false;
}

bool error_out_of_memory(struct error *error) {
  return error_set(error, "out of memory; free some, or raise this process's memory limit");
}
