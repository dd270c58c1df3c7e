// The only thing that crosses between the loop thread and the unwinder thread: a series of jobs on
// the way there, and their stacks and definitions on the way back. One thread has it at a time.
#pragma once

#include <sys/queue.h>

#include "src/profiling/unwind/loan.h"
#include "src/profiling/unwind/unwinder.h"

// How the user-space part of a stack is found.
enum unwind_method {
  UNWIND_NOTHING,  // The job has only kernel frames, or only a marker.
  UNWIND_BY_CFI,
  UNWIND_BY_FRAME_POINTERS,
  UNWIND_GIVEN_CHAIN,
  UNWIND_INNERMOST,  // Only the sampled frame, under the job's marker.
};

enum job_kind { JOB_UNWIND, JOB_KERNEL_CODE, JOB_NEW_CODE, JOB_RUNTIME, JOB_INSPECTION };

// The start of every job.
struct job_header {
  uint32_t bytes;  // Of the whole job.
  enum job_kind kind;
};

struct unwind_job {
  struct job_header header;
  enum unwind_method method;
  // With UNWIND_NOTHING, how the stack ends. Otherwise it explains a first frame with no mapping.
  enum stack_end end;
  uint32_t kernel_count;
  uint32_t user_count;
  bool is_chain_full;
  uint64_t time_ns;  // Of the sample, on the real-time clock. Zero if unknown.
  struct stack_sample sample;
  bool copies_runtimes;  // As in a sample.
  struct runtime_copy runtime_copy;
  // The kernel's chain, the user's, the runtime's copy, and the stack unless that is lent.
  uint64_t addresses[];
};

// Tells the unwinder of code that the kernel has loaded, or with an empty name unloaded.
struct kernel_code_job {
  struct job_header header;
  uint64_t start;
  uint64_t size;
  char name[];
};

// Has the unwinder look at a process's generated or moved code, before any sample leads there. As a
// JOB_RUNTIME, it looks for a runtime in one mapping.
struct new_code_job {
  struct job_header header;
  const struct address_space *space;
  uint64_t address;
};

// Has the runtime at an address list the tasks or the threads of its process. inspection_job.h has
// the result.
struct inspection_job {
  struct job_header header;
  const struct address_space *space;
  uint64_t address;
  int memory;                         // The batch closes it.
  struct inspection_request request;  // Without its layout and bias.
  const char *task_marker;
};

// A result is these words, then `depth` locations, the innermost first. The bytes of stack that the
// walk needed, or had if it was cut, are zero unless the stack's end was guessed.
enum { RESULT_END, RESULT_DEPTH, RESULT_NEEDED_BYTES, RESULT_HEADER_WORDS };

// A longer job gets a batch to itself.
enum { BATCH_JOB_BYTES = 2 * 1024 * 1024 };

enum batch_order { BATCH_UNWIND, BATCH_CLEAR_CACHES, BATCH_CLEAR_ALL };

struct unwind_batch {
  enum batch_order order;
  uint8_t *jobs;
  size_t job_bytes;
  size_t mapped_bytes;
  char symbol_folders[MAX_SYMBOL_FOLDERS_BYTES];
  bool uses_runtimes;
  bool seeks_tasks;
  struct runtime_findings findings;
  struct buffer results;  // A result for each sample, unless memory ran out.
  struct buffer definitions;
  // The loop thread may set this at any time.
  _Atomic bool is_cancelled;
  // The loop thread's alone:
  struct unwind_feed *feed;  // Null once the feed has left the queue.
  struct buffer entries;
  VECTOR(struct address_space *) spaces;
  VECTOR(struct loan *) loans;
  VECTOR(int) descriptors;
  bool has_huge_pages;
  TAILQ_ENTRY(unwind_batch) in_flight_link;
  // Under the queue's lock, or in its pool:
  TAILQ_ENTRY(unwind_batch) link;
};

struct unwind_batch *unwind_batch_create(void);
void unwind_batch_destroy(struct unwind_batch *batch);
// For an empty batch: makes room for a job of this size.
bool unwind_batch_reserve(struct unwind_batch *batch, size_t bytes);
// Empties the batch for its next use. For the loop thread.
void unwind_batch_reset(struct unwind_batch *batch);

// Appends the result of a stack, and returns its room for so many frames of the kernel, which come
// first. Null when out of memory.
uint32_t *unwind_batch_add_result(struct buffer *results, size_t kernel_count,
                                  const struct unwound *user, uint32_t needed_bytes);

// Does the jobs, until the batch is cancelled.
void unwind_batch_run(struct unwind_batch *batch, struct unwinder *unwinder);
