// Finds the program files that a command will run, without running it. It follows PATH and #! lines
// as exec does, the text of `sh -c`, and launchers such as env and timeout, which run their
// arguments. The arguments of any other program are never taken for programs.
#pragma once

#include "src/base/buffer.h"

// Appends the path of each file, with its terminator. What cannot be found or read is left out.
void command_files_find(char *const *command, struct buffer *paths);
