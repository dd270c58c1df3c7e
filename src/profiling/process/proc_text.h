// What the kernel says about a process, parsers for the text in which /proc says it, and plain
// reads of that text.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/base/buffer.h"
#include "src/base/vector.h"

enum { THREAD_NAME_BYTES = 16, MAX_MAPS_BYTES = 128 * 1024 * 1024 };

struct proc_stat {
  char name[THREAD_NAME_BYTES];
  pid_t parent;
  bool is_zombie;
  bool is_blocked;  // Asleep or stopped.
  bool is_interruptible;
  bool is_running;   // Or waiting for a CPU.
  bool is_stopped;   // By a signal or a tracer.
  bool has_program;  // Whether it has memory, in which an exec has finished placing one.
  bool is_kernel_thread;
  bool is_fork;       // Whether it has run no exec since its fork.
  bool is_ending;     // Whether it is in its exit, or dumps its core.
  bool is_real_time;  // Whether its policy puts it ahead of all ordinary threads.
  // Whether it has reaped a child, or has the kernel do that unseen by ignoring SIGCHLD.
  bool may_have_reaped;
  int exit_signal;  // For its parent. Negative for a thread other than the first.
  uint32_t thread_count;
  uint64_t resident_bytes;
  uint64_t kernel_cpu_ns;
  uint64_t age_ns;
  uint64_t start_ns;             // On the boot clock.
  uint64_t first_stack_pointer;  // Zero if we may not see it.
  uint64_t mapped_bytes;
  uint64_t reaped_cpu_ns;  // Of its children. Only a whole process's file has it.
  uint32_t cpu;            // On which it ran last.
};

// How the kernel names a mapped file. On some file systems stat() gives other numbers.
struct file_identity {
  uint32_t major;
  uint32_t minor;
  uint64_t inode;
  uint64_t generation;  // Zero if unknown.
  // Zero if the kernel reported the file. If a process did, this is its uid plus one: the path is
  // then opened with that user's rights, and never shares a cache entry with another user's.
  uint64_t claimant_plus_one;
};

static inline bool file_identity_equals(struct file_identity a, struct file_identity b) {
  return a.inode == b.inode && a.major == b.major && a.minor == b.minor;
}

// A mapping as the kernel reports it, in a record or in /proc.
struct mapping_report {
  uint64_t start;
  uint64_t end;
  uint64_t offset;
  struct file_identity identity;
  const char *path;
};

// Who runs in a space, as far as finding files and JIT maps needs it.
struct space_owner {
  uint64_t serial;  // New after each fork and exec.
  uint64_t started_at_ns;
  pid_t pid;
  pid_t inner_pid;  // In its own pid namespace. Zero if unknown.
  uid_t uid;
  gid_t gid;
  bool reads_all;  // Whether it is root, with a capability that overrides permissions.
  bool was_root;   // Since its last exec.
  bool is_guess;   // Whether it ended before we could ask, so that its ids are its parent's or out
                   // of date.
  struct held_file *root;
};

// These return false if the text is not of their file.
bool proc_parse_stat(const char *text, struct proc_stat *stat);
// Fills in `inner_pid` and the rights, from /proc/PID/status.
bool proc_parse_owner(const char *status, struct space_owner *owner);
// A thread's id in its own pid namespace, from the same file. Zero if there is no text.
pid_t proc_parse_inner_tid(const struct buffer *status);
// The first number on a line of /proc/PID/status. Zero if there is no such line, or no text.
uint64_t proc_parse_status(const struct buffer *status, const char *key, int base);
// The number in a column of such a line, or in the last if there are fewer.
bool proc_parse_status_column(const char *status, const char *key, int column, uint32_t *number);

// Whether /proc/PID/cgroup names a cgroup that the glob matches, or one below it.
bool proc_parse_is_in_cgroup(char *text, const char *pattern);

// True if this line of /proc/PID/maps is an executable mapping. The report points into the line.
bool proc_parse_mapping(const char *line, struct mapping_report *report);

// Visits each of them in that file. /proc gives paths from our root, and the reports have them from
// the process's own, as the kernel's records do.
typedef void proc_mapping_visitor(void *context, const struct mapping_report *report);
void proc_parse_mappings(char *text, const char *root, proc_mapping_visitor *visit, void *context);

// Any line of that file.
struct proc_region {
  struct mapping_report report;
  bool is_code;
  // Whether it is code that no loader has placed. A loader's depends on its distance from its data.
  bool is_movable_code;
};

typedef VECTOR(struct proc_region) proc_regions;
proc_regions proc_parse_regions(char *text);

// Where a thread is blocked. Outside any system call, the number is -1 and the arguments are zero.
struct proc_blocked_call {
  int64_t number;
  uint64_t arguments[6], sp, pc;
};

// From /proc/PID/syscall, which reads "running" unless the thread is blocked.
bool proc_parse_blocked_call(const char *text, struct proc_blocked_call *call);

// A value of /proc/PID/auxv, or zero. The words are of the process's own size.
uint64_t proc_parse_auxv(const void *pairs, size_t size, size_t word_bytes, uint64_t type);

// From /proc/loadavg: the id of the newest task, or zero.
pid_t proc_parse_last_pid(const char *text);

// These read the file too, with no guard against a stall, and so are safe after a fork. They are
// for a process that may wait or be abandoned, as the tracer and a helper are. The loop has proc.h.
bool proc_unguarded_stat(pid_t tid, struct proc_stat *stat);
bool proc_unguarded_blocked_call(pid_t tid, struct proc_blocked_call *call);
uint64_t proc_unguarded_status(pid_t tid, const char *key);  // A decimal number, or zero.
uint64_t proc_unguarded_auxv(pid_t pid, size_t word_bytes, uint64_t type);
bool proc_unguarded_mappings(pid_t tid, struct buffer *scratch, proc_mapping_visitor *visit,
                             void *context);
