// One process, and its threads, at the moment that the stream of records has reached. /proc shows
// a later moment, so what is read there is corrected by the records still to come.
#pragma once

#include <sys/queue.h>

#include "src/profiling/process/proc.h"
#include "src/profiling/process/scope.h"

struct thread {
  pid_t tid;
  struct process *process;
  char name[THREAD_NAME_BYTES];
  uint64_t named_in_epoch;  // When its name was last written. Zero after a change.
  bool has_exited;          // It runs on for a moment, and is sampled.
  bool was_missing;         // At the last sweep.
  uint64_t exited_at_ns;
  LIST_ENTRY(thread) sibling_link;
  TAILQ_ENTRY(thread) exited_link;
};

enum exec_state {
  EXEC_NONE,
  EXEC_LOADING,  // The mappings are the new program's, and the registers still the old one's.
  EXEC_MAPPED,   // The kernel has mapped everything, and has not yet been seen to return.
};

struct process {
  pid_t pid;
  pid_t parent;
  LIST_HEAD(, thread) threads;
  uint32_t live_threads;
  uint64_t started_at_ns;
  bool is_kernel_thread;
  bool is_descendant;
  bool is_in_cgroup;
  uint64_t cgroup_id;
  enum exec_state exec_state;
  struct buffer cmdline;
  bool is_cmdline_read;  // Otherwise it is the executable's path, or empty.
  bool was_named;        // Whether a pattern has matched since the last exec.
  enum scope_verdict verdict;
  bool is_settled;  // Whether it was judged at a sample, since the last change.
  bool is_stalled;  // Whether a read of /proc was given up, since it was last judged at a sample.
  bool was_reported;
  struct address_space *space;  // Null if its mappings are not being followed.
  uint32_t samples_since_exec;
  uint64_t stack_end;  // Of the main thread's frames. Zero if unknown.
  bool has_owner;      // Whether the space's owner is this process.
  uint64_t owner_read_at_ns;
  uint64_t named_in_epoch;
};

// The changes to a process that the kernel has reported, but that lie ahead in the stream.
struct future_visitor {
  pid_t pid;
  bool is_replaced;              // By an exec, or by another process with its pid.
  struct address_space **space;  // If not null, ranges that will be mapped are taken out of this.
};

// What the processes of one instance share.
struct process_context {
  struct scope *scope;
  struct held_files *held_files;
  bool needs_mappings;
  bool is_of_new_processes;  // Whether the ancestors have no descendants yet, and are wanted from
                             // their next exec.
  void (*look_ahead)(struct process_context *context, struct future_visitor *visitor);
  void (*on_stall)(const struct process_context *context, pid_t pid);
};

uint64_t process_next_serial(void);

// Reads the command line again. False if /proc no longer shows the one of this moment.
bool process_read_cmdline(struct process *process, struct process_context *context);
void process_read_cgroup(struct process *process, const struct process_context *context);

// Sets the verdict. If the process may be wanted, this also takes hold of what its samples will
// need, while it is still alive. `parent` may be null.
void process_judge(struct process *process, struct process_context *context,
                   const struct process *parent);

// How much of a stack that starts at `sp` can hold frames. Above the main thread's are only its
// arguments and environment, which are often half of what the kernel copies.
size_t process_stack_bytes(struct process *process, struct process_context *context, uint64_t sp,
                           size_t copied);

// For a mapping made at that time: root may have changed its user or its root since we last asked.
void process_check_owner(struct process *process, const struct process_context *context,
                         uint64_t time_ns);
// Takes hold of the file of a mapping that was just added.
void process_pin(struct process *process, const struct process_context *context,
                 const struct mapping *mapping);

void process_drop_space(struct process *process);

static inline bool process_may_be_wanted(const struct process *process) {
  return process->verdict >= SCOPE_IN;
}
