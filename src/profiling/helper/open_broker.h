// libdw opens the paths that DWARF names, such as those of .dwo files, with a plain open(), and has
// no hook for it. That would open a device or a FIFO too. So a seccomp filter traps each open of
// the helper process, and a child opens the path as the file finder does.
#pragma once

#include "src/profiling/debug_files/file_rights.h"

// From now until it ends, this process opens only regular files, below the root and with the rights
// given, and none at all if the root is -1 or the kernel has no seccomp.
void open_broker_start(int root, const struct file_rights *rights);
// Reaps the child. Every later open fails.
void open_broker_stop(void);
