// Encodes the packet that names a thread and its process.
#pragma once

#include <time.h>

#include "src/profiling/process/process.h"

bool task_packet_pack(struct buffer *out, const struct thread *thread, bool has_process,
                      clockid_t clock, uint64_t time_ns);
