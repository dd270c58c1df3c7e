#include "src/profiling/runtimes/thread_block.h"

// Where the block has the thread's id: in musl from 1.2.2, and in glibc.
#ifdef __x86_64__
static const uint32_t id_offsets[] = {48, 720};
#else
static const uint32_t id_offsets[] = {32, 208};
#endif

bool still_thread_owns_block(struct still_thread *thread, uint64_t block) {
  if (thread->thread_pointer) return thread->thread_pointer - block < THREAD_BLOCK_BYTES;
  for (size_t i = 0; thread->inner_tid && i < COUNT_OF(id_offsets); i++) {
    uint64_t id = remote_memory_number(&thread->memory, block + id_offsets[i], sizeof(pid_t));
    if (id == (uint64_t)thread->inner_tid) return true;
  }
  return false;
}
