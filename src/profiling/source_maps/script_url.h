// The URLs by which scripts, their maps and their sources are named. Tools write paths in their
// place, with spaces and stray percent signs, so nothing is refused.
#pragma once

#include "src/base/buffer.h"

// Replaces each %XX by its byte, in place. %00 stays.
void script_url_decode(char *text);

bool script_url_has_scheme(const char *url);

// The path of a file: URL, and any other name as it is. The caller frees it. Null when out of
// memory.
char *script_url_to_path(const char *name);

// The path to which a URL leads from the file at `base`. A bundler's URL, such as
// webpack://app/./src/a.ts, gives a relative path, and that of a server stays as it is. The caller
// frees it. Null when out of memory.
char *script_url_resolve(const char *base, const char *url);
