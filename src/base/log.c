#include "src/base/log.h"

#include <errno.h>
#include <stdio.h>

#include "src/base/text.h"

void log_line(const char *format, ...) {
  char line[2048];
  CALL_WITH_FORMAT(vsnprintf, line, sizeof line);
  AUTO_FREE char *printable = text_for_terminal(line);
  fprintf(stderr, "%s: %s\n", program_invocation_short_name,
          printable ? printable : "out of memory");
}
