#include "src/profiling/capture/blocked_thread.h"

bool blocked_thread_sample(struct proc *proc, size_t stack_bytes, struct buffer *copy,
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
