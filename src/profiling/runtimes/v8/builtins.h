// Names the builtins of a stripped file, as distributions ship Node. V8 keeps two tables of them
// for itself, which no exported symbol leads to, so each part is found by its shape:
//
//   The places   For each builtin, its offset in the code and its size. They follow one another.
//   The names    For each, a pointer to its name, and two more words.
//   The code     Each builtin is followed by at least one byte of the same padding.
#pragma once

#include "src/profiling/runtimes/runtime.h"

// Adds them under the names that a symbol table has, or adds none.
void v8_builtins_read(const struct runtime_file *file, struct function_sink *sink);
