// A target is a program that an instance profiles. This module turns the records in its ring into
// jobs and entries for the unwind queue. A target belongs to the loop thread.
#pragma once

#include "src/profiling/common/unwind_queue.h"
#include "src/profiling/memory/advice.h"
#include "src/profiling/memory/channel.h"
#include "src/profiling/process/proc.h"

struct heap_target {
  struct heap_target_set *set;
  struct heap_process *process;  // Null once the program has gone, or its ring is drained.
  struct proc proc;
  pid_t pid;
  bool is_from_startup;
  struct unseen_memory unseen;
  enum heap_ending ending;
  uint64_t ended_at_ns;  // On the coarse monotonic clock, as are the times of dumps.
  uint32_t known_region_changes;
  bool is_drained;  // Whether its last entry is in the queue.
  struct channel channel;
  struct address_space *space;
  struct address_space *previous_space;  // Holds the files that `space` will need again.
  struct buffer runtime_copy;            // The runtime's frames at the next allocation.
  uint32_t runtime;
  struct region_map regions;
  struct heap_region next_region;  // That of the next allocation, or empty.
  uint64_t may_measure_at_ns;
  uint64_t mapping_reads;
  uint64_t asked_at_ms;  // When we last asked for its mappings.

  // The totals of the entries that have come back from the unwinder:
  struct heap_usage usage;
  struct buffer name_packet;  // Precedes each dump, since the pid may have run other programs.
  bool is_past_limit;
  uint64_t dumped_at_ns;
  uint64_t restarts_at_first_dump;  // Of interning. Zero before that dump.
  uint64_t samples;
  uint64_t unfinished_stacks;
  LIST_ENTRY(heap_target) link;
};

enum heap_entry_kind {
  HEAP_ENTRY_ALLOCATION,  // The only kind that has a job for the unwinder.
  HEAP_ENTRY_FREE,
  HEAP_ENTRY_RESIZE,   // Of a region. Its size is the difference.
  HEAP_ENTRY_MEASURE,  // Its size is the process's own resident memory.
  HEAP_ENTRY_DUMP,
  HEAP_ENTRY_WHOLE_DUMP,
  HEAP_ENTRY_END,
};

struct heap_entry {
  enum heap_entry_kind kind;
  struct heap_target *target;
  uint64_t sequence;  // Of an allocation, or of the one that is freed.
  uint64_t size;
  uint64_t time_ns;   // Of a dump.
  bool is_temporary;  // Of a free.
  uint8_t thinning;   // Of an allocation.
};

// False when out of memory.
bool heap_feed_add(struct unwind_feed *feed, struct heap_entry entry);

// Reads the process's rights and opens its root. Returns zero or an errno, which is ESRCH if the
// process has ended or its pid is now another user's.
int heap_target_attach(struct heap_target *target, struct unwind_feed *feed,
                       uint64_t started_at_ns);

// Queues what the ring holds. False if the queue is full, and some is left.
bool heap_target_read(struct heap_target *target, struct unwind_feed *feed);

// Queues what is resident now, unless that would take over a twentieth of our time. The ring must
// just have been read to its end.
void heap_target_measure(struct heap_target *target, struct unwind_feed *feed, bool is_last);

// Makes the library idle. The first reason stands, unless only the new one means loss.
void heap_target_end(struct heap_target *target, enum heap_ending ending);

// Has the library send its mappings again, for code that the loader did not map.
void heap_target_ask_for_mappings(struct heap_target *target, uint64_t now_ms);

// Frees the process for other sessions to profile.
void heap_target_detach(struct heap_target *target);
void heap_target_destroy(struct heap_target *target);
