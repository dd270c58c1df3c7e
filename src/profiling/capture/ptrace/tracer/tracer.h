// The tracer: a process that samples threads by stopping them, for the capture in the folder above.
// The tracer is apart from the profiler, so that no thread stays stopped when that is killed or
// suspended.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// For a command's parent, which Yama lets trace all of its descendants. The socket is its standard
// input. It reaps its children until the command has ended, or with `awaits_all` the last of them,
// and sets the command's wait status as soon as it has that. The status must be negative before.
void tracer_run(pid_t command, bool awaits_all, int *command_status);

// If the arguments are those of a tracer that has no command, it runs and exits.
void tracer_main_if_asked(int argc, char **argv);
