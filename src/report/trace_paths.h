// The names of the traces that a user gives.
#pragma once

#include "src/base/arena.h"
#include "src/base/buffer.h"
#include "src/base/error.h"
#include "src/base/vector.h"

typedef VECTOR(char *) trace_paths;

// Replaces each folder by the profiles that lie directly in it. Their names are in the arena.
bool trace_paths_expand(trace_paths *paths, struct arena *names, struct error *error);

// Whether two names differ only in their last number.
bool trace_paths_are_of_series(const char *left, const char *right);
// Whether they are also such as one --rotate gives.
bool trace_paths_are_of_rotation(const char *left, const char *right);

// Names the files for a headline, and a long series by its ends. The result is in `out`.
const char *trace_paths_describe(const trace_paths *paths, bool has_folders, struct buffer *out);

// Fails if writing to `output` would replace one of the traces.
bool trace_paths_check_output(const trace_paths *paths, const char *output, struct error *error);
