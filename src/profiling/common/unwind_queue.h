// The unwinder thread, and the one bounded queue through which all instances reach it. Unwinding
// is long-tailed, so it never runs on the loop thread, which owns this interface. Batches come
// back in order, with one wake-up each way.
#pragma once

#include <uv.h>

#include "src/profiling/common/frame_table.h"
#include "src/profiling/common/sample.h"
#include "src/profiling/unwind/batch.h"

// The stack bytes in flight. At 10 kHz, this rides out a second in which nothing is unwound.
#define UNWIND_QUEUE_BYTES (128 * MIB)

TAILQ_HEAD(batches, unwind_batch);

struct unwind_queue {
  struct frame_table frames;
  struct held_files held_files;
  // The rest is for this module alone.
  size_t feed_count;
  uint64_t cleared_at_ms;
  size_t queued_bytes;
  struct batches in_flight;
  struct batches pool;  // The most recently used first, since it is still in the CPU's cache.
  uv_async_t *returned;
  uv_timer_t *shrink_timer;  // Runs while there are feeds.
  bool has_thread;
  uv_thread_t thread;
  struct unwinder unwinder;  // The thread's.
  // Shared:
  uv_mutex_t mutex;
  uv_cond_t has_work;
  struct batches waiting;
  struct batches done;
  bool is_ending;
};

// A feed is an instance's connection to the queue.
struct unwind_feed {
  // Set by the caller before it joins:
  // Gets back the entries of a batch, with its results. The feed must not leave in this call.
  void (*on_batch)(struct unwind_feed *feed, const struct unwind_batch *batch);
  const char *symbol_folders;
  bool uses_runtimes;
  bool seeks_tasks;
  size_t limit_bytes;  // Zero for no limit of its own.

  struct unwind_queue *queue;
  struct unwind_batch *open;
  size_t queued_bytes;  // Of its jobs that have not come back.
  size_t entry_bytes;   // Of its entries, likewise.
  size_t batches_out;
};

// The thread starts with the first feed.
struct unwind_queue *unwind_queue_create(uv_loop_t *loop);
// Every feed must have left.
void unwind_queue_destroy(struct unwind_queue *queue);

bool unwind_queue_join(struct unwind_queue *queue, struct unwind_feed *feed);
// For a feed that has had all its samples back. If nothing else needs the unwinder's helper, and
// what that has read is no secret from any of the processes, this moves it. That spares an exec.
void unwind_queue_take_helper(struct unwind_feed *feed, struct helper *helper);
// Discards the feed's batches. When the last feed leaves, every cache is dropped.
void unwind_queue_leave(struct unwind_feed *feed);
// Drops the unwinder's caches, in order with the jobs, if they are that old. They outlive a feed
// while others overlap it. Returns how long it is until they will be that old.
uint64_t unwind_queue_expire_caches(struct unwind_queue *queue, uint64_t lifetime_ms);

// Copies what the method needs of a sample into a job, which keeps a reference to the space. That
// may be null with UNWIND_NOTHING. `end` is as in struct unwind_job. False if the queue is full.
bool unwind_queue_add_sample(struct unwind_feed *feed, const struct sample *sample,
                             struct address_space *space, enum unwind_method method,
                             enum stack_end end);
// Names code that the kernel has loaded, or with an empty name unloaded, for the samples after it.
void unwind_queue_add_kernel_code(struct unwind_feed *feed, uint64_t start, uint64_t size,
                                  const char *name);

// Has the unwinder look at a process's generated or moved code at once. What it sees then tells
// when a JIT map's lines were written, and outlasts the process.
void unwind_queue_add_new_code(struct unwind_feed *feed, struct address_space *space);

// Has the unwinder look for a runtime in the mapping at an address. False if the queue is full.
bool unwind_queue_add_runtime(struct unwind_feed *feed, struct address_space *space,
                              uint64_t address);

// Takes all of the job but its header and its space. The queue takes over the descriptor, unless it
// is full, and then this returns false.
bool unwind_queue_add_inspection(struct unwind_feed *feed, struct address_space *space,
                                 struct inspection_job job);

// Returns room for an entry: bytes of the caller's own, which come back in order and never wait for
// space in the queue. The first after a job travels in that job's batch. Null when out of memory.
void *unwind_queue_add_entry(struct unwind_feed *feed, size_t bytes);

// Sends off what was added. With nothing to unwind or to wait for, it comes back within the call.
void unwind_queue_submit(struct unwind_feed *feed);

// Gives back all the feed's entries within the call, with no results, and drops their jobs.
void unwind_queue_give_up(struct unwind_feed *feed);
