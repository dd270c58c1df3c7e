// Loads a session config from a file, binary or text.
#pragma once

#include "protos/session.pb-c.h"
#include "src/base/error.h"

#define MAX_CONFIG_BYTES MIB  // The service takes none over 128 KiB, once encoded.

// "-" is the standard input. Null on failure.
Pb__TraceConfig *config_file_load(const char *path, bool is_text, struct error *error);
