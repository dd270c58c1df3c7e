// The work of an attach: checks the process, has one of its threads link the library, and points
// the process's references at that.
#pragma once

#include "src/profiling/attach/library_image.h"

// Returns as attach_to_process does. It gives up its searches when the socket `lifeline`
// can be read.
int attach_steps_take(const struct library_image *image, pid_t pid, int lifeline,
                      struct error *error);
