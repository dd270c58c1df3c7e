// The names that V8 writes into a JIT map or a jitdump, and the names that we give to functions
// which have none.
#pragma once

#include "src/base/buffer.h"
#include "src/profiling/symbols/frame_role.h"

// "anonymous@main.js:12:5", or "top-level@main.js" for a script's own code, in `out`. Lines and
// columns count from one. The name has no bracket, since readers of `perf script` drop such frames.
const char *v8_name_anonymous(const char *path, uint32_t line, uint32_t column, struct buffer *out);

// As in runtime.h.
bool v8_split_jit_name(char *name, struct jit_name *split, struct buffer *scratch);
uint64_t v8_jit_line_shift(const char *name);
