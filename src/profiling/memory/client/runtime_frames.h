// Sends the frames that a language's runtime has for the allocating thread, without ever faulting.
#pragma once

#include "src/profiling/memory/client/ring_writer.h"

// Looks for a runtime among the files that the program starts with. It has one thread then.
void runtime_frames_find(void);

// Does nothing in a process without a runtime. The caller holds the client's lock.
void runtime_frames_send(struct ring_writer *writer);
