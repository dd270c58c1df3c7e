#include "src/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "src/base/text.h"

void log_line(const char *format, ...) {
  char line[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  AUTO_FREE char *printable = text_for_terminal(line);
  fprintf(stderr, "%s: %s\n", program_invocation_short_name,
          printable ? printable : "out of memory");
}
