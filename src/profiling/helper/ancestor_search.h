// Finds in /proc the ancestors from which a process descends by forks alone, for forks that we did
// not see. The search ends at a parent that may only have adopted its child.
#pragma once

#include "src/profiling/helper/protocol.h"

// Answers FILE_FIND_ANCESTORS. The ancestors have no root, and serials that depend only on their
// pid and their start.
void ancestor_search(const struct space_owner *owner, struct file_reply *reply);
