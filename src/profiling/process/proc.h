// What /proc says of a live process. Each function fails quietly if the process has gone, or if the
// read stalls; proc_file.h says what that means for the caller.
// A process whose main thread has exited shows little under its pid, so most take a thread's id.
#pragma once

#include <dirent.h>

#include "src/profiling/process/address_space.h"
#include "src/profiling/process/proc_file.h"

bool proc_read_stat(struct proc *proc, pid_t pid, pid_t tid, struct proc_stat *stat);

bool proc_descends_from(struct proc *proc, pid_t pid, pid_t ancestor);

// Reads the arguments, each with its terminator. There are none during an exec or an exit.
bool proc_read_cmdline(struct proc *proc, pid_t tid, struct buffer *cmdline);

// Fills in `inner_pid` and the rights. Returns an errno, or zero.
int proc_read_owner(struct proc *proc, pid_t tid, struct space_owner *owner);

// Our anonymous memory, resident or swapped out.
uint64_t proc_read_own_memory_kb(void);

bool proc_read_mappings(struct proc *proc, pid_t tid, proc_mapping_visitor *visit, void *context);

// Declares `id`, and sets it to each thread of a process in turn, or with pid 0 to each process.
#define PROC_EACH(id, proc, pid)                                                             \
  for (__attribute__((cleanup(proc_list_close))) DIR *id##_list = proc_list_open(proc, pid); \
       id##_list; proc_list_close(&id##_list))                                               \
    for (pid_t id; ((id) = proc_list_next(id##_list));)
DIR *proc_list_open(const struct proc *proc, pid_t pid);
pid_t proc_list_next(DIR *list);
void proc_list_close(DIR **list);

// Keep the root folder, or a mapped file, reachable. They return a reference, or null.
struct held_file *proc_hold_root(struct proc *proc, struct held_files *files, pid_t tid);
struct held_file *proc_hold_mapped_file(struct proc *proc, struct held_files *files, pid_t tid,
                                        const struct mapping *mapping);
