// Asks the runtimes about the files of a session's targets, before it starts. A read of such a file
// can hang or crash, so a child process does it. The caller must not have started threads yet.
#pragma once

#include "src/profiling/process/scope.h"
#include "src/profiling/runtimes/runtimes.h"

// The first runtime with a copier in `programs`, which are terminated paths, or in the files of the
// running processes. Otherwise, or with no answer in time, that of RUNTIME_NONE.
const struct runtime *target_runtime_find(const struct buffer *programs, struct pid_list processes);
