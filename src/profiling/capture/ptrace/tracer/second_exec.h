// Gives a set-uid program the rights that our stop has cost it. The kernel withholds them from an
// exec that has a tracer, and we cannot see beforehand that a thread is about to make one. So in
// place of the program's first system call, we have it run the same exec again, with no tracer.
// The same goes for set-gid programs, and for those whose file has capabilities.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct second_exec;

// For a process that has stopped for PTRACE_EVENT_EXEC. Null if it has lost nothing. Otherwise it
// must go on by PTRACE_SYSCALL, and the caller frees the result.
struct second_exec *second_exec_begin(pid_t pid);

// For each later stop of that process. False when it is to be let go.
bool second_exec_go_on(struct second_exec *exec, pid_t pid, int wait_status);
