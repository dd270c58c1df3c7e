#include "src/profiling/perf/task_names.h"

#include "src/base/text.h"
#include "src/tracing/trace_writer.h"
#include "src/tracing/wire.h"

enum { MAX_ARGUMENTS = 256 };

static void add_packet(struct unwind_client *client, const Pb__TracePacket *packet) {
  size_t size = pb__trace_packet__get_packed_size(packet);
  struct entry *entry =
      entries_add(client, (struct entry){ENTRY_PACKET, .word_count = 1 + howmany(size, 8)});
  if (entry) entry->words[0] = pb__trace_packet__pack(packet, (uint8_t *)(entry->words + 1));
}

// A process with no command line goes by its thread's name, or the importer would ignore it.
static size_t list_arguments(const struct thread *thread, char *arguments[MAX_ARGUMENTS]) {
  const struct buffer *cmdline = &thread->process->cmdline;
  struct cursor rest = cmdline->size ? cursor_over(cmdline->data, cmdline->size)
                                     : cursor_over(thread->name, strlen(thread->name) + 1);
  size_t count = 0;
  while (rest.left && !rest.failed && count < MAX_ARGUMENTS &&
         (arguments[count] = text_from_bytes(cursor_string(&rest))))
    count++;
  return count;
}

void task_names_add_now(struct unwind_client *client, struct thread *thread, uint64_t epoch,
                        clockid_t clock, uint64_t time_ns) {
  struct process *process = thread->process;
  bool has_process = process->named_in_epoch != epoch;
  thread->named_in_epoch = process->named_in_epoch = epoch;
  if (!thread->tid) return;  // The importer names the idle task itself.

  AUTO_FREE char *name = text_from_bytes(thread->name);
  Pb__Thread thread_message = PB__THREAD__INIT, *threads = &thread_message;
  WIRE_SET(thread_message, tid, thread->tid);
  WIRE_SET(thread_message, tgid, process->pid);
  thread_message.name = *thread->name ? name : NULL;

  char *arguments[MAX_ARGUMENTS];
  Pb__Process process_message = PB__PROCESS__INIT, *processes = &process_message;
  WIRE_SET(process_message, pid, process->pid);
  WIRE_SET(process_message, ppid, process->parent);
  process_message.cmdline = arguments;
  process_message.n_cmdline = has_process ? list_arguments(thread, arguments) : 0;

  Pb__ProcessTree tree = PB__PROCESS_TREE__INIT;
  tree.threads = &threads;
  tree.n_threads = 1;
  tree.processes = &processes;
  tree.n_processes = has_process;
  Pb__TracePacket packet = PB__TRACE_PACKET__INIT;
  WIRE_SET(packet, timestamp, time_ns);
  WIRE_SET(packet, timestamp_clock_id, trace_clock_id(clock));
  packet.process_tree = &tree;
  add_packet(client, &packet);
  for (size_t i = 0; i < process_message.n_cmdline; i++) free(arguments[i]);
}
