// Keeps the waits that go on, and writes each with its reason and its waker once it has ended. It
// also writes the other samples of a profile that has waits. It belongs to the loop thread.
#pragma once

#include "src/profiling/perf/sample_packet.h"
#include "src/profiling/perf/wait_stacks.h"

struct wait_writer {
  // The caller sets these, and zeroes the rest:
  struct packet_writer *packets;
  struct proc *proc;
  uint64_t wall_period_ns;  // What a running sample weighs in a wall-clock profile. Otherwise zero.

  uint32_t cpu_count;     // Zero until it is needed.
  uint64_t sockets[256];  // Hashes of a thread and a descriptor that was one when last looked at.
  struct wait_stacks stacks;
  struct hash_map waits, wakers;  // By the thread that waits.
};

void wait_writer_deinit(struct wait_writer *writer);

// For an ENTRY_SAMPLE, and for the kinds from ENTRY_BLOCKED to ENTRY_RESUMED.
void wait_writer_take(struct wait_writer *writer, const struct entry *entry,
                      struct frame_stack stack);
// So many tasks have had that stack for that long.
void wait_writer_take_tasks(struct wait_writer *writer, const struct entry *entry,
                            struct frame_stack stack, struct task_result tasks, uint64_t time_ns);

// Writes the waits that still go on as ending at this time. With zero, they count as skipped.
void wait_writer_end_all(struct wait_writer *writer, uint64_t time_ns);
// Writes them as far as this time, from which they go on.
void wait_writer_end_part(struct wait_writer *writer, uint64_t time_ns);
