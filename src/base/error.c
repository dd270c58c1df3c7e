#include "src/base/error.h"

#include <stdio.h>
#include <string.h>

bool error_set(struct error *error, const char *format, ...) {
  error->field = error->item = 0;
  CALL_WITH_FORMAT(vsnprintf, error->message, sizeof error->message);
  return false;
}

bool error_out_of_memory(struct error *error) {
  return error_set(error, "out of memory; free some, or raise this process's memory limit");
}

bool error_about(struct error *error, int field, int item, const char *format, ...) {
  *error = (struct error){.field = field, .item = item};
  CALL_WITH_FORMAT(vsnprintf, error->message, sizeof error->message);
  return false;
}

void error_name_field(struct error *error, const char *format, ...) {
  char name[160];
  CALL_WITH_FORMAT(vsnprintf, name, sizeof name);
  struct error unnamed = *error;
  const char *place = strstr(unnamed.message, "{}");
  error_set(error, "%.*s%s%s", (int)(place - unnamed.message), unnamed.message, name, place + 2);
}
