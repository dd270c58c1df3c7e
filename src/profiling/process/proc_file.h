// The files in a process's folder of /proc. The process can hold locks that they need, so each
// function goes through the stall guard, and fails if that gives up. They are for the loop thread.
#pragma once

#include <sys/types.h>

#include "src/base/buffer.h"

// As file_read, but it returns zero or the error's number. A stall is ETIMEDOUT.
int proc_file_read(struct buffer *contents, size_t limit, pid_t id, const char *name);

// Returns a descriptor, which is closed on exec, or -1.
int proc_file_open(pid_t id, const char *name, int flags);

// The same with O_PATH, for the file that is mapped at exactly that range.
int proc_file_open_mapped(pid_t id, uint64_t start, uint64_t end);

// Where a link leads. The caller frees it.
char *proc_file_read_link(pid_t id, const char *name);
