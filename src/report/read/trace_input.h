// Opens the trace that a subcommand was given.
#pragma once

#include "src/report/read/trace_stream.h"

// "-" is the standard input. Returns -1 on failure.
int trace_input_open(const char *path, struct error *error);
const char *trace_input_name(const char *path);  // For messages.
enum trace_state trace_input_read(const char *path, trace_stream_visitor *visit, void *context,
                                  struct error *error);
