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

// The thread is never stopped or woken, which could make its system call fail. So the only
// registers are the stack pointer and the pc, and the intake must find out whether the thread ran
// meanwhile. A thread that we may not trace gets no stack. False if the thread is not blocked.
static bool sample_blocked_thread(struct proc *proc, size_t stack_bytes, struct buffer *copy,
                                  struct sample *sample) {
  struct proc_stat stat;
  if (!proc_read_stat(proc, sample->pid, sample->tid, &stat) || !stat.is_blocked) return false;
  AUTO_BUFFER struct buffer text = {0};
  if (proc_file_read(proc, &text, KIB, sample->tid, "syscall")) return true;
  uint64_t start, pc;
  if (!proc_parse_blocked_place((const char *)text.data, &start, &pc)) return false;
  registers_set(&sample->registers, REGISTER_SP, start);
  registers_set(&sample->registers, REGISTER_PC, pc);
  proc_file_read_memory(proc, copy, stack_bytes, sample->tid, start);
  sample->stack = (struct stack_copy){copy->data, start, .size = copy->size};
  sample->is_copy_full = copy->size == stack_bytes;
  sample->is_32_bit = start <= UINT32_MAX;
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
    struct sample sample = {waits->start_ns, clock_ns(CLOCK_REALTIME),    id.pid,
                            id.tid,          .cpu_mode = CPU_MODE_KERNEL, .begins_wait = true};
    struct proc *proc = &intake->processes.context.proc;
    if (!sample_blocked_thread(proc, config->stack_bytes ?: DEFAULT_STACK_BYTES, &copy, &sample))
      continue;
    runtime_search_copy_blocked(&intake->runtimes,
                                hash_map_get(&intake->processes.processes, id.pid), &sample);
    intake_add_earlier_wait(intake, &sample, clock_ns(config->clock));
  }
  return !waits->threads.count;
}
