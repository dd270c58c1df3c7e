// What the BPF program and the capture say to each other, through memory that both have mapped and
// through the perf rings.
//
// At a sample, the program copies the live stack into blocks of a pool, and writes a receipt that
// lists the pieces into that CPU's ring. stack_copier.h says how that meets the rest of the sample.
#pragma once

#include "src/profiling/capture/bpf/wait_note.h"
#include "src/profiling/runtimes/layout_table.h"

enum {
  POOL_BLOCK_BYTES = 128 * 1024,
  MAX_POOL_BLOCKS = 16 * 1024,
  // A read that fails gives nothing. So once a long step has failed, a copy goes on page by page.
  LONG_STEP_BYTES = 16 * 1024,
  COPY_STEP_BYTES = 4096,
  MAX_RECEIPT_PIECES = 1024,
  // A copy of this length, which is that of the kernel's own, is always made.
  SHORT_COPY_BYTES = 64 * 1024,
};

// A run of a stack's bytes, within one block.
struct receipt_piece {
  __u64 address;
  __u32 pool_offset;
  __u32 bytes;
};

// The addresses of one stack that were copied, where they were resident.
struct receipt_range {
  __u64 start;
  __u64 end;
  __u64 is_cut;  // Whether the stack may go on.
};

enum {
  RECEIPT_UNWANTED = 1,  // The task is out of scope, and so are all others until the next receipt.
  RECEIPT_NO_ROOM = 2,   // The pool was full.
  RECEIPT_END_GUESSED = 4,  // Nothing told where the stack ends.
  RECEIPT_OVER_BUDGET = 8,  // The copy was cut, as long ones took half of the CPU's time.
};

// The mark ends the first word after a record's time, which is never so large in a sample.
#define RECEIPT_MARK 0xffffffffu

// The last of the samples that were dropped since the previous receipt.
struct dropped_sample {
  __u64 age_ns;  // Zero if there is none.
  __u64 count;   // The event's.
  __u32 tid;     // These two are zero if they are not known.
  __u32 pid;
  __u64 is_in_kernel;
};

// What the sampler has copied for a sample. The pieces follow.
struct receipt {
  __u32 size;  // The kernel writes this, in front of what the program sends.
  __u32 mark;
  __u16 flags;
  __u16 runtime;  // The id of the runtime whose copier ran, if any.
  __u16 piece_count;
  __u16 stack_piece_count;  // The others are of that copy, and have offsets for addresses.
  __u64 identity;
  struct {
    __u64 count, enabled_ns, running_ns;
  } reading;  // The event's, if the program writes the samples.
  struct dropped_sample dropped;
  // The sampled stack, and then the one that a signal interrupted or a runtime parked.
  struct receipt_range ranges[2];
  __u64 parked_pc;  // Where the second stack stands if it is parked, or zero.
  __u64 parked_link;
  struct wait_note wait;
};

// An identity is a hash of all that a process's scope depends on, so that a fork, an exec, a new
// name or a move to another cgroup makes a new one. Its low bits are clear, for a verdict.
#define VERDICT_MASK 0xffffull
enum {
  VERDICT_SLOTS = 8192,  // An identity is in its home slot or in the other one of that pair.
  VERDICT_OUT = 0xffff,
  // Any other verdict is how many steps to copy of a stack whose end is not known.
  INITIAL_COPY_STEPS = 64,
};

static inline __u32 verdict_home_slot(__u64 identity) {
  return (identity >> 32) & (VERDICT_SLOTS - 1);
}

// Zero if the capture has not given one.
static inline __u32 verdict_find(const __u64 *slots, __u64 identity) {
  __u32 home = verdict_home_slot(identity);
  __u64 entry = (slots[home] & ~VERDICT_MASK) == identity ? slots[home] : slots[home ^ 1];
  return (entry & ~VERDICT_MASK) == identity ? entry & VERDICT_MASK : 0;
}

// Samples of one identity that were lost since the ring was full. Only the capture can tell whether
// they were in scope. The slot is free when the two counts are equal.
struct lost_samples {
  __u64 identity;
  __s64 pid;  // Negative if it is not known.
  __u32 count;
  __u32 counted;  // The capture writes this.
};

// An identity may take either of two slots. The last slot takes what fits nowhere else.
enum { LOSS_SLOTS = 256 };

enum { THREAD_BLOCK_WORDS = 288 };  // The size of glibc's `struct pthread`.

// The kernel runs one such program at a time on a CPU, so a CPU's state needs no lock.
struct cpu_state {
  // The capture writes these:
  __u32 is_sampled;
  __u32 first_block_to_try;
  // The capture reads these:
  __u64 runs;
  __u64 periods;          // The sum of the event's periods at those runs.
  __u64 dropped;          // As out of scope.
  __u64 unwatched_waits;  // Of threads past MAX_WATCHED_THREADS.
  struct lost_samples lost[LOSS_SLOTS];

  // The rest is the program's own.
  __u64 dropped_at_ns;
  __u64 last_new_identity;
  __u64 budget_used_until_ns;
  __u64 is_receipt_current;  // Whether the last receipt was of a task in scope.
  struct pool_place {
    __u32 block_plus_one;  // Zero before the first.
    __u32 used_bytes;
  } place, first_place;             // Where the next bytes go, and where the present copy began.
  __u64 next_address, end_address;  // Of the copy that is going on.
  __u64 guessed_end;                // Beyond this, the copy stops at a page that is not resident.
  __u64 step_bytes;
  __u64 stack_hint;  // As in a runtime_stack.
  __u64 found;       // The result of a search.
  __u64 thread_block[THREAD_BLOCK_WORDS];
  __u64 runtime_bytes;  // Unless this is zero, addresses are offsets from it, in the kernel.
  struct wait_context context;
  struct wait_note late_note;  // Of the wait whose sample is owed.
  __u32 verdict;
  __u32 next_way;  // In the process's set of layouts.
  struct receipt receipt;
  struct receipt_piece pieces[MAX_RECEIPT_PIECES];
};

// The fields that the sampler reads, by their paths from the kernel's `struct task_struct`.
#define TASK_FIELDS(DO)                      \
  DO(TASK_FLAGS, "flags")                    \
  DO(TASK_PID, "tgid")                       \
  DO(TASK_LEADER, "group_leader")            \
  DO(TASK_START_TIME, "start_time")          \
  DO(TASK_EXEC_COUNT, "self_exec_id")        \
  DO(TASK_NAME, "comm")                      \
  DO(TASK_CGROUPS, "cgroups")                \
  DO(TASK_SIGNAL_STACK_START, "sas_ss_sp")   \
  DO(TASK_SIGNAL_STACK_BYTES, "sas_ss_size") \
  DO(TASK_MM, "mm")                          \
  DO(MM_STACK_START, "mm.start_stack")       \
  DO(MM_STACK_PAGES, "mm.stack_vm")          \
  DO(MM_VDSO, "mm.context.vdso")             \
  CPU_TASK_FIELDS(DO)
#if defined(__x86_64__) || defined(FOR_X86_64)
#define CPU_TASK_FIELDS(DO) \
  DO(TASK_THREAD_POINTER, "thread.fsbase") DO(TASK_TLS_SEGMENTS, "thread.tls_array")
#else
#define CPU_TASK_FIELDS(DO) DO(TASK_THREAD_POINTER, "thread.uw.tp_value")
#endif
// Only the hooks for waits read these.
#define WAIT_FIELDS(DO)                  \
  DO(TASK_TID, "pid")                    \
  DO(TASK_STATE, "__state")              \
  DO(TASK_KERNEL_STACK, "stack")         \
  DO(TASK_IDS, "thread_pid")             \
  DO(IDS_LEVEL, "thread_pid.level")      \
  DO(IDS_BY_LEVEL, "thread_pid.numbers") \
  DO(TASK_FILES, "files")                \
  DO(FILES_TABLE, "files.fdt")           \
  DO(TABLE_SIZE, "files.fdt.max_fds")    \
  DO(TABLE_FILES, "files.fdt.fd")        \
  DO(FILE_INODE, "files.fdt.fd.f_inode") \
  DO(INODE_MODE, "files.fdt.fd.f_inode.i_mode")
#define FIELD_NAME(name, path) name,
enum { TASK_FIELDS(FIELD_NAME) WAIT_FIELDS(FIELD_NAME) TASK_FIELD_COUNT };
enum { SAMPLER_FIELD_COUNT = TASK_TID };

struct shared_state {
  // The capture sets these before the program first runs:
  __u64 pid_namespace_device;  // Zero in the machine's first.
  __u64 pid_namespace_inode;
  __u32 page_bytes;
  __u32 max_copy_bytes;
  __u32 cpu_count;  // `outputs` has each CPU's event for receipts, then each CPU's wakeup.
  __u32 block_count;
  __u32 blocks_per_wakeup;
  __u8 writes_samples;  // Otherwise the kernel does, also those out of scope, which get no copy.
  __u8 hashes_cgroups;
  __u8 wakes_for_new_processes;
  __u8 begins_waits;
  __u8 samples_at_ends;  // Whether the kernel has the hook for that.
  // The hooks for waits find these, unless ours is the machine's first pid namespace.
  __u64 pid_namespace, pid_namespace_level;

  // Running totals of blocks:
  _Alignas(64) __u32 taken;
  _Alignas(64) __u32 returned;
  __u32 taken_at_last_pass;
  _Alignas(64) __u32 is_block_taken[MAX_POOL_BLOCKS];
  // The capture writes these:
  __u64 verdicts[VERDICT_SLOTS];
  struct layout_table layouts;  // Only those whose copier is loaded.
};
