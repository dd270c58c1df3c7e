// A process that does something once tperf has gone, however that ended. It takes no signal that is
// meant for us or for our process group.
#pragma once

#include <sys/types.h>

// Returns its pid, or a negative one. In the survivor it returns zero, after our exit. Of our
// descriptors it has only `offered`, which may be -1, and which our user can open through /proc.
pid_t survivor_fork(const char *name, int offered);

// Ends it before it has done anything. The pid may be none.
void survivor_cancel(pid_t survivor);
