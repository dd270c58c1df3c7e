// Reads a session config in protobuf's text format, and encodes the fields that protos/ declares.
#pragma once

#include "src/base/buffer.h"
#include "src/base/error.h"

enum { MAX_CONFIG_NESTING = 64 };  // Perfetto's schema is eight deep.

// Appends a TraceConfig to `encoded`. The text needs a terminator after its `size` bytes. An error
// starts with `file`, the line and the column.
bool text_config_encode(const char *text, size_t size, const char *file, struct buffer *encoded,
                        struct error *error);
