// One program that an instance profiles: from its ring into jobs and entries for the unwind queue.
// It belongs to the loop thread.
#pragma once

#include "src/profiling/common/unwind_queue.h"
#include "src/profiling/memory/channel.h"
#include "src/profiling/memory/registry.h"
#include "src/profiling/memory/unseen_memory.h"
#include "src/profiling/memory/usage.h"
#include "src/profiling/process/proc.h"

// Why a profile has ended. Those from ENDED_BY_OVERRUN on leave it short.
enum heap_ending {
  NOT_ENDED,
  ENDED_BY_STOP,
  ENDED_BY_EXIT,
  ENDED_BY_OVERRUN,
  ENDED_BY_TIMEOUT,
  ENDED_BY_CLIENT_MEMORY,
  ENDED_BY_CORRUPTION,
  ENDED_BY_SANDBOX,
  ENDED_BY_LIMIT,
  ENDED_BY_GUARDRAIL,
  ENDED_BY_DEADLINE,
  ENDED_BY_OTHER_SESSION,
  ENDING_COUNT,
};

struct heap_target {
  struct heap_roster *roster;
  struct heap_process *process;  // Null once the program has gone, or its ring is drained.
  struct proc proc;
  pid_t pid;
  bool is_from_startup;
  struct unseen_memory unseen;
  enum heap_ending ending;
  uint64_t ended_at_ns;  // On the coarse monotonic clock, as are the times of dumps.
  bool is_drained;       // Whether its last entry is in the queue.
  struct channel channel;
  struct address_space *space;
  struct address_space *previous_space;  // It keeps hold of the files that the next one needs too.
  struct buffer python_chain;            // For the next allocation.
  uint64_t mapping_reads;
  uint64_t asked_at_ms;  // When we last asked for its mappings.

  // For the entries that come back:
  struct heap_usage usage;
  struct buffer name_packet;  // It comes before each dump, since the pid may have run others since.
  bool is_past_limit;
  uint64_t dumped_at_ns;
  uint64_t restarts_at_first_dump;  // Of interning. Zero before that dump.
  uint64_t samples;
  uint64_t unfinished;
  LIST_ENTRY(heap_target) link;
};

enum heap_entry_kind {
  HEAP_ENTRY_ALLOCATION,  // It has a job.
  HEAP_ENTRY_FREE,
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
};

// False when out of memory.
bool heap_feed_add(struct unwind_feed *feed, struct heap_entry entry);

// Takes hold of the process, which has a channel. Returns an errno, which is ESRCH if it has ended
// or its pid is now another user's.
int heap_target_take_hold(struct heap_target *target, struct unwind_feed *feed,
                          uint64_t started_at_ns);

// Queues what the ring holds. False if the queue is full, and some is left.
bool heap_target_read(struct heap_target *target, struct unwind_feed *feed);

// Makes the library idle. The first reason stands, unless this one tells of loss.
void heap_target_end(struct heap_target *target, enum heap_ending ending);

// Has the library send its mappings again, for code that the loader did not map.
void heap_target_ask_for_mappings(struct heap_target *target, uint64_t now_ms);

// Frees the process for other sessions to profile.
void heap_target_let_go(struct heap_target *target);
void heap_target_destroy(struct heap_target *target);
