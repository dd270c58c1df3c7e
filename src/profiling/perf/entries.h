// What an instance sends through the unwind queue, to get it back in order with its stacks.
#pragma once

#include "protos/trace.pb-c.h"
#include "src/profiling/common/instance.h"

enum entry_kind {
  ENTRY_SAMPLE,   // The words are the running totals.
  ENTRY_POLLED,   // The same, with no task.
  ENTRY_PACKET,   // The words are a size, then an encoded packet.
  ENTRY_LOSS,     // The word is the number of records that the kernel dropped.
  ENTRY_BLOCKED,  // A thread leaves the CPU, with this stack.
  ENTRY_NO_WAIT,  // The thread was only preempted, or had not been blocked for all that time.
  ENTRY_RESUMED,  // If the wait is an estimate, the words are its `count` and `others_ns`.
};

struct entry {
  uint8_t kind;
  uint8_t cpu_mode;
  uint8_t skip_reason;  // A Pb__SkipReason.
  bool has_job;
  uint32_t word_count;
  uint32_t cpu;
  int32_t pid;
  int32_t tid;
  uint64_t time_ns;
  uint64_t words[];
};

// Adds an entry whose words the caller then fills. Null when out of memory.
static inline struct entry *entries_add(struct unwind_feed *feed, struct entry head) {
  struct entry *entry =
      unwind_queue_add_entry(feed, sizeof head + head.word_count * sizeof(uint64_t));
  if (entry) *entry = head;
  return entry;
}
