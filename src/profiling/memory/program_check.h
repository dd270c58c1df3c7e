// Reads a program's headers, to recognize those that the preload library would harm. This module is
// compiled into that library too, where it runs between a vfork and an exec, so it allocates
// nothing and takes no lock.
#pragma once

#include "src/profiling/memory/protocol.h"

// Opens a program that we may run, or returns -1. With `searches_path`, a name without a slash is
// found as execvp finds it. `folder` is as for openat.
int program_check_open(int folder, const char *name, bool searches_path);

// Why the library must stay out of a program, or out of a script's interpreter.
// `is_static` is set if that has no loader, and so hands LD_PRELOAD on without our checks.
enum heap_obstacle program_check_find_obstacle(int program, bool *is_static);
