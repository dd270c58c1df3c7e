// A process and its threads, at the moment that the stream of changes has reached. /proc shows a
// later moment, so what is read there is corrected by the changes still to come.
#pragma once

#include <sys/queue.h>

#include "src/profiling/process/cgroup_names.h"
#include "src/profiling/process/proc.h"
#include "src/profiling/process/process_title.h"
#include "src/profiling/process/scope.h"

struct thread {
  pid_t tid;
  struct process *process;
  char name[THREAD_NAME_BYTES];
  char *full_name;          // That its runtime has for it, or null.
  uint8_t name_searches;    // How often we have looked for that.
  uint64_t named_in_epoch;  // When its name was last written. Zero after a change.
  bool has_exited;          // Such a thread runs on for a moment, and is sampled.
  bool was_missing;         // At the last sweep.
  uint64_t exited_at_ns;
  LIST_ENTRY(thread) sibling_link;
  TAILQ_ENTRY(thread) exited_link;
};

// What a process is running. Each state names the transition that leads to it.
enum process_state {
  PROCESS_RUNNING,        // process_end_exec: its own program.
  PROCESS_KERNEL_THREAD,  // No program. Only a new process can be in this state.
  // process_begin_exec: the mappings are the new program's, and the registers still the old one's.
  PROCESS_EXEC_LOADING,
  // process_map, of the vDSO: all is mapped, and the kernel has not yet been seen to return.
  PROCESS_EXEC_MAPPED,
};

// Whether a process's scope verdict is up to date.
enum process_review {
  REVIEW_DUE,      // process_reconsider: something has changed, so its next sample judges it again.
  REVIEW_STALLED,  // The same, because a read of /proc was given up.
  REVIEW_DONE,     // process_review.
};

// What makes a process a target, beside its pid and its present command line.
enum { TARGET_BY_DESCENT = 1, TARGET_BY_CGROUP = 2, TARGET_BY_EARLIER_CMDLINE = 4 };

struct process {
  pid_t pid;
  pid_t parent;
  LIST_HEAD(, thread) threads;
  uint32_t live_threads;
  uint64_t started_at_ns;
  enum process_state state;
  enum process_review review;
  enum scope_verdict verdict;
  unsigned target_reasons;
  uint64_t cgroup_id;
  struct cgroup_names cgroup;  // Its parent's, until it is read.
  bool is_cgroup_fresh;        // Whether that was read since it was last written.
  struct buffer cmdline;
  bool is_cmdline_read;  // Otherwise it is the executable's path, or empty.
  struct process_title title;
  uint32_t stalls;
  struct address_space *space;  // Null if its mappings are not being followed.
  uint64_t owner_serial;        // Until its space has this owner, the space is its parent's.
  uint64_t owner_read_at_ns;
  uint64_t moves_known_until_ns;  // This and the next are explained in silent_moves.h.
  bool has_only_loaded_code;
  uint32_t samples_since_exec;
  uint64_t stack_end;  // Of the main thread's frames. Zero if unknown.
  uint64_t named_in_epoch;
  bool was_searched;  // Whether all of its space has been searched for runtimes.
};

// What the processes of one instance share.
struct process_context {
  struct scope *scope;
  struct held_files *held_files;
  bool needs_mappings;
  // Whether the scope's ancestors have no descendants yet, and are wanted from their next exec.
  bool is_of_new_processes;
  // Whether the changes still to come replace the process, by an exec or by another with its pid.
  // If `space` is not null, the ranges that they map are taken out of it.
  bool (*look_ahead)(struct process_context *context, pid_t pid, struct address_space **space);
  void (*on_first_stall)(const struct process_context *context, pid_t pid);
  struct proc proc;
  uint64_t moves_rest_until_ns;
};

uint64_t process_next_serial(void);
// /proc shows a process's memory only through a thread that still runs.
pid_t process_live_tid(const struct process *process);
// Notes whether a read of /proc has stalled since `proc.stalls` had this value, and returns that.
bool process_note_stall(struct process *process, const struct process_context *context,
                        uint64_t stalls);

// The transitions. `parent` may be null, and times are on the real-time clock.
void process_begin_exec(struct process *process, struct process_context *context, uint64_t time_ns);
void process_map(struct process *process, struct process_context *context,
                 const struct process *parent, const struct mapping_report *report,
                 uint64_t time_ns);
void process_review(struct process *process, struct process_context *context,
                    const struct process *parent, bool is_in_kernel);
static inline void process_reconsider(struct process *process) { process->review = REVIEW_DUE; }
static inline bool process_is_in_exec(const struct process *process) {
  return process->state >= PROCESS_EXEC_LOADING;
}
static inline void process_end_exec(struct process *process) {
  if (process_is_in_exec(process)) process->state = PROCESS_RUNNING;
}

// Reads the command line again. False if /proc no longer shows the one of this moment.
bool process_read_cmdline(struct process *process, struct process_context *context);
// The first reads only for a scope that has a cgroup, and the second unless the names are fresh.
void process_read_cgroup(struct process *process, struct process_context *context);
void process_name_cgroup(struct process *process, struct process_context *context);

// Stores the scope's verdict. If the process may be wanted, this also takes hold of what its
// samples will need, while it is still alive.
void process_judge(struct process *process, struct process_context *context,
                   const struct process *parent);
static inline bool process_may_be_wanted(const struct process *process) {
  return process->verdict >= SCOPE_IN;
}
// Whether only an exec, a new name, another cgroup or a loss of changes can bring it into scope.
bool process_is_surely_out(const struct process *process, const struct process_context *context);
// Has a runtime's file hold its memory open, unless /proc no longer shows the process of this
// moment.
void process_hold_memory(struct process *process, struct process_context *context,
                         struct mapped_file *file, uint32_t runtime);
void process_drop_space(struct process *process);

// After a few samples, this learns where the main thread's frames end. Above that are only its
// arguments and environment, which are often half of what the kernel copies.
void process_count_sample(struct process *process, struct process_context *context);
