#include "src/profiling/perf/earlier_waits.h"

#include "src/base/clock.h"

enum { SLICE_MS = 3, DEFAULT_STACK_BYTES = 64 * 1024 };

static void list_threads(struct earlier_waits *waits, struct process_table *table) {
  const struct process *process;
  waits->is_listed = true;
  HASH_MAP_EACH (process, &table->processes) {
    if (process->verdict == SCOPE_IN && process->state == PROCESS_RUNNING)
      PROC_EACH (tid, &table->context.proc, process->pid)
        (void)VECTOR_PUSH(&waits->threads, (struct task_id){process->pid, tid});
  }
}

static enum wait_descriptor read_descriptor(struct proc *proc, pid_t tid, struct wait_facts facts) {
  AUTO_BUFFER struct buffer bytes = {0};
  int fd = (int)facts.argument;
  if (facts.call == WAIT_IN_POLL_OF_ONE)
    proc_file_read_memory(proc, &bytes, sizeof fd, tid, facts.argument);
  if (bytes.size == sizeof fd) memcpy(&fd, bytes.data, sizeof fd);
  if (bytes.size != sizeof fd && facts.call != WAIT_IN_TRANSFER) return WAIT_ON_UNKNOWN;
  AUTO_FREE char *link = proc_file_read_link(proc, tid, buffer_format(&bytes, "fd/%d", fd));
  return wait_descriptor_of_link(link);
}

// The thread is never stopped or woken, which could make its system call fail. So the only
// registers are the stack pointer and the pc, and the intake must find out whether the thread ran
// meanwhile. A thread that we may not trace gets no stack. False if the thread is not blocked.
static bool sample_blocked_thread(struct proc *proc, size_t stack_bytes, struct buffer *copy,
                                  struct sample *sample) {
  struct proc_stat stat;
  if (!proc_read_stat(proc, sample->pid, sample->tid, &stat) || !stat.is_blocked) return false;
  AUTO_BUFFER struct buffer text = {0};
  if (proc_file_read(proc, &text, KIB, sample->tid, "syscall")) return true;
  struct proc_blocked_call call;
  if (!proc_parse_blocked_call((const char *)text.data, &call)) return false;
  registers_set(&sample->registers, REGISTER_SP, call.sp);
  registers_set(&sample->registers, REGISTER_PC, call.pc);
  proc_file_read_memory(proc, copy, stack_bytes, sample->tid, call.sp);
  sample->stack = (struct stack_copy){copy->data, call.sp, .size = copy->size};
  sample->is_copy_full = copy->size == stack_bytes;
  sample->is_32_bit = call.sp <= UINT32_MAX;
  if (!sample->is_32_bit) sample->wait = wait_facts_of_call(call.number, call.arguments);
  sample->wait.descriptor = read_descriptor(proc, sample->tid, sample->wait);
  sample->wait.is_interruptible = stat.is_interruptible;
  return true;
}

bool earlier_waits_read_thread(struct intake *intake, struct sample *sample, struct buffer *copy) {
  const struct thread *thread = hash_map_get(&intake->processes.threads, sample->tid);
  pid_t pid = sample->pid ?: thread ? thread->process->pid : 0;
  const struct process *process = hash_map_get(&intake->processes.processes, pid);
  if (!process) return false;
  *sample = (struct sample){.real_time_ns = clock_ns(CLOCK_REALTIME),
                            pid,
                            sample->tid,
                            .cpu_mode = CPU_MODE_KERNEL,
                            process->cgroup_id,
                            .begins_wait = true};
  if (!sample_blocked_thread(&intake->processes.context.proc,
                             intake->config->stack_bytes ?: DEFAULT_STACK_BYTES, copy, sample))
    return false;
  runtime_search_copy_blocked(&intake->runtimes, process, sample);
  return true;
}

bool earlier_waits_find(struct earlier_waits *waits, struct intake *intake) {
  const struct capture_config *config = intake->config;
  // On a CPU that is not sampled, a thread could wake unseen.
  if (!capture_config_has_waits(config) || config->cpu_count || config->cpu_ids.count) return true;
  if (!waits->is_listed) list_threads(waits, &intake->processes);
  AUTO_BUFFER struct buffer copy = {0};
  uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + SLICE_MS * NS_PER_MS;
  while (waits->threads.count && clock_ns(CLOCK_MONOTONIC) < end_ns) {
    struct task_id id = waits->threads.items[--waits->threads.count];
    struct sample sample = {.pid = id.pid, id.tid};
    struct capture *capture = intake->capture;
    if ((capture->operations->watch_thread &&
         !capture->operations->watch_thread(capture, id.tid)) ||
        !earlier_waits_read_thread(intake, &sample, &copy))
      continue;
    sample.time_ns = waits->start_ns;
    intake_add_earlier_wait(intake, &sample, clock_ns(config->clock));
  }
  return !waits->threads.count;
}
