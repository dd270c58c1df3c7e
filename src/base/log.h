// Messages for people, on stderr. Any thread may log.
#pragma once

#include "src/base/macros.h"

// Writes one line after the program's name. Control characters are escaped, so a name from a
// profiled program can be passed as it is.
PRINTF_LIKE(1) void log_line(const char *format, ...);
