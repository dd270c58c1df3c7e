// Sends the process's executable mappings through the ring, in order with its allocations, so that
// they unwind even after a library is unloaded or the process has ended.
#pragma once

#include "src/profiling/memory/client/ring_writer.h"

// Room for reading /proc, which a coroutine's stack may lack.
struct mappings_scratch {
  char text[2 * HEAP_MAX_LINE_BYTES];
};

void mappings_send(struct ring_writer *writer, struct mappings_scratch *scratch);
