// The files in a process's folder of /proc. The process can hold locks that they need, so each
// function gives up after 50 to 100 ms of sleep. They are for the loop thread.
//
// After giving up, the loop runs on another thread. So across these calls, and those of proc.h,
// hold no lock and keep nothing in errno or other thread-local storage.
#pragma once

#include <sys/types.h>

#include "src/base/buffer.h"

// Where /proc is, which a test may choose. All zeros is the real one.
struct proc {
  const char *root;
  uint64_t stalls;  // How many calls were given up so far.
};

// As file_read, but it returns zero or the error's number. A stall is ETIMEDOUT.
int proc_file_read(struct proc *proc, struct buffer *contents, size_t limit, pid_t id,
                   const char *name);

// Gives as much of the memory from that address on as can be read.
void proc_file_read_memory(struct proc *proc, struct buffer *contents, size_t limit, pid_t id,
                           uint64_t address);

// Returns a descriptor, which is closed on exec, or -1.
int proc_file_open(struct proc *proc, pid_t id, const char *name, int flags);

// Writes through a descriptor of that process's `mem`. A failure leaves the byte as it is.
void proc_file_write_byte(struct proc *proc, pid_t id, int memory, uint64_t address, uint8_t byte);

// As proc_file_open with O_PATH, for the file that is mapped at exactly that range.
int proc_file_open_mapped(struct proc *proc, pid_t id, uint64_t start, uint64_t end);

// Where a link leads. The caller frees it.
char *proc_file_read_link(struct proc *proc, pid_t id, const char *name);

// An address in the block that glibc keeps for a thread, or zero.
uint64_t proc_file_find_thread_block(struct proc *proc, pid_t tid);
