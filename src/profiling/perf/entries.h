// What an instance sends through the unwind queue, to get it back in order with its stacks.
#pragma once

#include "protos/trace.pb-c.h"
#include "src/profiling/common/instance.h"

enum entry_kind {
  ENTRY_SAMPLE,     // The words are the running totals, or with waits the sample's `awake_ns`.
  ENTRY_POLLED,     // The same, with no task.
  ENTRY_PACKET,     // The words are a size, then an encoded packet.
  ENTRY_FIELDS,     // The same for the name and annotations of a tracepoint's event.
  ENTRY_LOSS,       // The word is the number of records that the kernel dropped.
  ENTRY_BLOCKED,    // A thread leaves the CPU, with this stack. The words are a wait_beginning.
  ENTRY_PREEMPTED,  // That wait is only for a CPU.
  ENTRY_NO_WAIT,    // The thread had not been blocked for all that time.
  ENTRY_WAKES,      // The word is the thread whose wait this stack ends.
  ENTRY_RESUMED,    // The words are a wait_ending.
  ENTRY_INSPECTED,  // The words are how long its tasks stand for, or zero if it lists threads, and
                    // the serial of the process.
};

struct wait_beginning {
  struct wait_facts facts;
  uint64_t awake_ns;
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

// Adds one whose words are a copy of these bytes.
static inline bool entries_add_with(struct unwind_feed *feed, struct entry head, const void *words,
                                    size_t bytes) {
  head.word_count = howmany(bytes, sizeof(uint64_t));
  struct entry *entry = entries_add(feed, head);
  return entry && memcpy(entry->words, words, bytes);
}

// The same, after a word with their number.
static inline void entries_add_bytes(struct unwind_feed *feed, struct entry head,
                                     struct cursor bytes) {
  head.word_count = 1 + howmany(bytes.left, sizeof(uint64_t));
  struct entry *entry = entries_add(feed, head);
  if (entry) entry->words[0] = bytes.left;
  if (entry) memcpy(entry->words + 1, bytes.at, bytes.left);
}
