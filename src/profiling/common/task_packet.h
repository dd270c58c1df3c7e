// Encodes the packet that names a thread and its process.
#pragma once

#include <time.h>

#include "src/profiling/process/process.h"

enum task_packet_kind {
  TASK_PACKET_OF_THREAD,
  TASK_PACKET_WITH_PROCESS,
  TASK_PACKET_CORRECTION,  // The thread's name also replaces its last one.
};

bool task_packet_pack(struct buffer *out, const struct thread *thread, enum task_packet_kind kind,
                      clockid_t clock, uint64_t time_ns);
