// Has a runtime list the tasks or the threads of a process, from its memory.
#pragma once

#include "src/profiling/helper/protocol.h"

// Serves FILE_INSPECT. Returns the descriptor of the records, or -1 if there are none.
int inspector_run(const struct file_request *request, int memory, struct file_reply *reply);
