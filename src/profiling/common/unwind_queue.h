// The unwinder thread, and the one bounded queue through which all instances reach it. Unwinding
// is long-tailed, so it never runs on the loop thread, which owns this interface. Batches come
// back in order, with one wake-up each way.
#pragma once

#include <uv.h>

#include "src/profiling/common/frame_table.h"
#include "src/profiling/unwind/batch.h"

// The stack bytes in flight. At 10 kHz, this rides out a second in which nothing is unwound.
#define UNWIND_QUEUE_BYTES (128 * MIB)

struct unwind_queue;

struct unwind_feed {
  // Set by the user before it joins:
  // Gets back the entries of a batch, with its results. The feed must not leave in this call.
  void (*on_batch)(struct unwind_feed *feed, const struct unwind_batch *batch);
  const char *symbol_folders;
  size_t limit_bytes;  // Zero for no limit of its own.
  // Kept up to date by the user: on the real-time clock, no later than the next job's sample.
  uint64_t sampled_at_ns;

  struct unwind_queue *queue;
  struct unwind_batch *open;
  size_t queued_bytes;
  size_t batches_out;
};

// The thread starts with the first feed.
struct unwind_queue *unwind_queue_create(uv_loop_t *loop);
// Every feed must have left.
void unwind_queue_destroy(struct unwind_queue *queue);

struct frame_table *unwind_queue_frames(struct unwind_queue *queue);
struct held_files *unwind_queue_held_files(struct unwind_queue *queue);

bool unwind_queue_join(struct unwind_queue *queue, struct unwind_feed *feed);
// Its batches are discarded. When the last feed leaves, every cache is dropped.
void unwind_queue_leave(struct unwind_feed *feed);
// Drops the unwinder's caches, in order with the jobs, if they are that old. They outlive a feed
// while others overlap it. Returns how long it is until they will be that old.
uint64_t unwind_queue_expire_caches(struct unwind_queue *queue, uint64_t lifetime_ms);

// Adds a job with room for so many addresses and stack bytes, which the caller then fills. It
// keeps a reference to the space, which may be null. Null if the queue is full.
struct unwind_job *unwind_queue_add_job(struct unwind_feed *feed, struct address_space *space,
                                        size_t address_count, size_t stack_bytes);

// Room for bytes of the feed's own, which come back in order and never wait for space in the
// queue. The first after a job travels in that job's batch. Null when out of memory.
void *unwind_queue_add_entry(struct unwind_feed *feed, size_t bytes);

// Sends off what was added. With nothing to unwind or to wait for, it comes back within the call.
void unwind_queue_submit(struct unwind_feed *feed);

// Gives back all the feed's entries within the call, with no results, and drops their jobs.
void unwind_queue_give_up(struct unwind_feed *feed);

// How long a stop may wait for the unwinder. The rest of the host's time-out is for writing.
static inline uint64_t unwind_queue_patience_ms(uint32_t stop_timeout_ms) {
  return stop_timeout_ms * UINT64_C(8) / 10;
}
