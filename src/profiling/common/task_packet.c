#include "src/profiling/common/task_packet.h"

#include "src/base/cursor.h"
#include "src/base/text.h"
#include "src/tracing/trace_writer.h"
#include "src/tracing/wire.h"

enum { MAX_ARGUMENTS = 256 };

// A process with no command line goes by its thread's name, or the importer would ignore it.
static size_t list_arguments(const struct thread *thread, char *arguments[MAX_ARGUMENTS]) {
  const struct process *process = thread->process;
  const struct buffer *cmdline =
      process->title.words.size ? &process->title.words : &process->cmdline;
  struct cursor rest = cmdline->size ? cursor_over(cmdline->data, cmdline->size)
                                     : cursor_over(thread->name, strlen(thread->name) + 1);
  size_t count = 0;
  while (rest.left && !rest.failed && count < MAX_ARGUMENTS &&
         (arguments[count] = text_from_bytes(cursor_string(&rest))))
    count++;
  return count;
}

bool task_packet_pack(struct buffer *out, const struct thread *thread, enum task_packet_kind kind,
                      clockid_t clock, uint64_t time_ns) {
  const struct process *process = thread->process;
  bool has_process = kind == TASK_PACKET_WITH_PROCESS;
  AUTO_FREE char *name = text_from_bytes(thread->full_name ?: thread->name);
  Pb__Thread thread_message = PB__THREAD__INIT, *threads = &thread_message;
  WIRE_SET(thread_message, tid, thread->tid);
  WIRE_SET(thread_message, tgid, process->pid);
  thread_message.name = *thread->name ? name : NULL;
  if (kind == TASK_PACKET_CORRECTION) WIRE_SET(thread_message, corrects_name, true);

  char *arguments[MAX_ARGUMENTS];
  Pb__Process process_message = PB__PROCESS__INIT, *processes = &process_message;
  WIRE_SET(process_message, pid, process->pid);
  WIRE_SET(process_message, ppid, process->parent);
  if (process->title.is_corrected) WIRE_SET(process_message, corrects_title, true);
  AUTO_FREE char *container = text_from_bytes(process->cgroup.container);
  AUTO_FREE char *unit = text_from_bytes(process->cgroup.unit);
  process_message.container = *process->cgroup.container ? container : NULL;
  process_message.unit = *process->cgroup.unit ? unit : NULL;
  process_message.cmdline = arguments;
  size_t argument_count = has_process ? list_arguments(thread, arguments) : 0;
  process_message.n_cmdline = argument_count;

  Pb__ProcessTree tree = PB__PROCESS_TREE__INIT;
  tree.threads = &threads;
  tree.n_threads = 1;
  tree.processes = &processes;
  tree.n_processes = has_process;
  Pb__TracePacket packet = PB__TRACE_PACKET__INIT;
  WIRE_SET(packet, timestamp, time_ns);
  WIRE_SET(packet, timestamp_clock_id, trace_clock_id(clock));
  packet.process_tree = &tree;
  bool is_packed = wire_pack(out, &packet.base);
  for (size_t i = 0; i < argument_count; i++) free(arguments[i]);
  return is_packed;
}
