// For the copy of this library that the static build carries. Its path leads through /proc to a
// process that ends soon after tperf, and may later lead to any file. So a program's environment
// has only colons in its place, which mean nothing to the loader, and exec.c puts the path back for
// each new program after a check. memory/carried_library.h has the other side.
#pragma once

#include "src/profiling/memory/protocol.h"

// Null unless this is that copy.
const char *carried_path(void);

// Where the value of LD_PRELOAD has room for the path, or null.
const char *carried_find_place(const char *value);

// Why a program that is about to start must not get the path, if so.
enum heap_obstacle carried_find_obstacle(bool is_static);
