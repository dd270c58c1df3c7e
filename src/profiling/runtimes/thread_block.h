// A pthread_t is the address of the block that the C library keeps for the thread.
#pragma once

#include "src/profiling/runtimes/runtime.h"

// Whether that block is the thread's. Without a thread pointer, the block itself must tell.
bool still_thread_owns_block(struct still_thread *thread, uint64_t block);
