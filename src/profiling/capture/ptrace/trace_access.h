// The one place that decides whether this user may trace a process, and explains a refusal.
#pragma once

#include <sys/types.h>

#include "src/base/error.h"

// Neither touches the process. The first is for the children that we are going to start.
bool trace_access_check_children(struct error *error);
bool trace_access_check(pid_t pid, struct error *error);

// Whether only a process's ancestors may trace it.
bool trace_access_needs_ancestor(void);

// For a process that the kernel has just refused to us. Returns false.
bool trace_access_explain(pid_t pid, struct error *error);
