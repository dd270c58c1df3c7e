// Sends the Python frames of the thread that allocates, without ever faulting.
#pragma once

#include "src/profiling/memory/client/ring_writer.h"

// Looks for CPython among the files that the program starts with. It has one thread then.
void python_frames_find_interpreter(void);

// Does nothing in a process without Python. Call it under the client's lock.
void python_frames_send(struct ring_writer *writer);
