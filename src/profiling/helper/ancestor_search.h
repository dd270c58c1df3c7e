// Finds in /proc the processes from which one descends by forks alone, for forks that we did not
// see. Those reads can wait for a process's locks, so this runs in a helper process.
#pragma once

#include "src/profiling/helper/protocol.h"

// Answers FILE_FIND_ANCESTORS. The ancestors have no root, and serials that depend only on their
// pid and their start.
void ancestor_search(const struct space_owner *owner, struct file_reply *reply);
