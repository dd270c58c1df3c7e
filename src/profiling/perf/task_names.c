#include "src/profiling/perf/task_names.h"

#include "src/profiling/common/task_packet.h"

void task_names_add_now(struct unwind_feed *feed, struct thread *thread, uint64_t epoch,
                        clockid_t clock, uint64_t time_ns) {
  struct process *process = thread->process;
  bool has_process = process->named_in_epoch != epoch;
  thread->named_in_epoch = process->named_in_epoch = epoch;
  if (!thread->tid) return;  // The importer names the idle task itself.

  AUTO_BUFFER struct buffer packet = {0};
  if (!task_packet_pack(&packet, thread, has_process, clock, time_ns)) return;
  struct entry *entry =
      entries_add(feed, (struct entry){ENTRY_PACKET, .word_count = 1 + howmany(packet.size, 8)});
  if (!entry) return;
  entry->words[0] = packet.size;
  memcpy(entry->words + 1, packet.data, packet.size);
}
