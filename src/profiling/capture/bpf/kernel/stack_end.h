// Finds where a stack ends, and which other stack holds its callers. A wrong answer can make a copy
// too short or too long, but never untrue: each piece is labelled with its address.
#pragma once

#include "src/profiling/capture/bpf/kernel/types.h"

// A read that faults costs as much as the whole sample, so none is tried on a mere number.
static __always_inline bool may_be_pointer(__u64 word) {
  return word >= 0x10000 && !(word & 0xffff000000000007);
}

static __always_inline __u64 thread_pointer(const struct task_struct *task) {
#ifdef FOR_X86_64
  if (task->thread.fsbase) return task->thread.fsbase;
  // A 32-bit program has it as the base of a segment, whose descriptor holds that in two parts.
  __u64 segment;
  bpf_probe_read_kernel(&segment, sizeof segment, &task->thread.tls_array[0]);
  return (segment >> 16 & 0xffffff) | segment >> 56 << 24;
#else
  return task->thread.uw.tp_value;
#endif
}

// The main thread's frames end just above its first stack pointer.
static __always_inline __u64 end_of_main_stack(const struct shared_state *shared,
                                               const struct task_struct *task, __u64 sp) {
  enum { MARGIN_BYTES = 64 };
  __u64 end = task->mm->start_stack + MARGIN_BYTES;
  return sp < end && end - sp <= task->mm->stack_vm * shared->page_bytes ? end : 0;
}

struct thread_search {
  struct cpu_state *cpu;
  __u64 sp;
  __u64 thread;
};

static long look_for_stack_mapping(__u32 index, struct thread_search *search) {
  enum { MAX_ABOVE_THREAD_BYTES = 64 * 1024 * 1024 };
  const __u64 *words = &search->cpu->thread_block[AT_MOST(index, THREAD_BLOCK_WORDS - 2)];
  __u64 start = words[0], end = start + words[1];
  if (!start || start % COPY_STEP_BYTES || start > search->sp ||
      end - search->thread > MAX_ABOVE_THREAD_BYTES)
    return 0;
  search->cpu->found = 1;
  return 1;
}

#ifdef FOR_X86_64
// Here a thread's variables lie between its frames and its thread pointer, and may be large. musl
// puts its table of them first, and glibc's table lists where they start.
VERIFIED_ONCE __u64 start_of_thread_variables(__u64 thread, __u64 sp) {
  struct {
    __u64 start, allocation;
  } modules[6];
  __u64 table = read_user_word(thread + 8), lowest = thread;
  if (table > sp && table < thread) return table;
  if (!may_be_pointer(table)) return thread;
  bpf_probe_read_user(modules, sizeof modules, (const void *)(table + sizeof *modules));
  for (int i = 0; i < 6; i++) {
    // All ones if it lies between the two. Without a branch, the verifier has one path to follow.
    __u64 start = modules[i].start, is_lower = (__s64)((sp - start) & (start - lowest)) >> 63;
    barrier_var(is_lower);
    lowest ^= (lowest ^ start) & is_lower;
  }
  return lowest;
}
#endif

// glibc and musl put a thread's own block at the top of its stack's mapping, by its thread pointer.
// That block holds the mapping's start and size, at a place that differs between versions.
VERIFIED_ONCE __u64 end_of_thread_stack(struct cpu_state *cpu, __u64 thread, __u64 sp) {
  enum { NEAR_BYTES = 32 * 1024, FAR_BYTES = 1024 * 1024 * 1024 };
  if (thread - sp <= NEAR_BYTES) return thread;
  if (!cpu || thread - sp > FAR_BYTES) return 0;
#ifdef FOR_X86_64
  __u64 start = thread;
  __u64 bytes = AT_MOST(COPY_STEP_BYTES - thread % COPY_STEP_BYTES, sizeof cpu->thread_block);
#else
  __u64 bytes = sizeof cpu->thread_block, start = thread - bytes;
#endif
  bpf_probe_read_user(cpu->thread_block, bytes, (const void *)start);
  cpu->found = 0;
  bpf_loop(bytes / 8, look_for_stack_mapping, &(struct thread_search){cpu, sp, thread}, 0);
  if (!cpu->found) return 0;
#ifdef FOR_X86_64
  return start_of_thread_variables(thread, sp);
#else
  return thread;
#endif
}

// The start of Go's `g`, which stands for a goroutine or for a thread's own stack.
struct goroutine {
  __u64 stack_start, stack_end, unused[4];
  __u64 machine;  // Go's `m`, for the thread that runs it. It starts with the `g` of its own stack.
  __u64 parked_sp, parked_pc;
};

static __always_inline bool read_goroutine(__u64 address, struct goroutine *goroutine) {
  enum { MAX_STACK_BYTES = 1024 * 1024 * 1024 };
  return may_be_pointer(address) &&
         !bpf_probe_read_user(goroutine, sizeof *goroutine, (const void *)address) &&
         goroutine->stack_end - goroutine->stack_start - 1 < MAX_STACK_BYTES &&
         may_be_pointer(goroutine->stack_start) && may_be_pointer(goroutine->machine);
}

static __always_inline bool is_on_stack_of(const struct goroutine *goroutine, __u64 sp) {
  return sp >= goroutine->stack_start && sp < goroutine->stack_end;
}

// What Go keeps its present `g` in. In another program it is anything.
static __always_inline __u64 current_goroutine(const struct task_struct *task,
                                               const struct pt_regs *registers) {
#ifdef FOR_X86_64
  (void)registers;
  return thread_pointer(task) ? read_user_word(thread_pointer(task) - 8) : 0;
#else
  (void)task;
  return registers->regs[28];
#endif
}

struct goroutine_search {
  struct cpu_state *cpu;
  __u64 machine;
  __u64 system;
};

static long look_for_parked_goroutine(__u32 index, struct goroutine_search *search) {
  enum { FIRST_WORD = 20 };
  struct goroutine goroutine;
  __u64 address = read_user_word(search->machine + (FIRST_WORD + (__u64)index) * 8);
  if (address == search->system || !read_goroutine(address, &goroutine) ||
      goroutine.machine != search->machine)
    return 0;
  if (!is_on_stack_of(&goroutine, goroutine.parked_sp)) return 1;
  search->cpu->receipt.goroutine_pc = goroutine.parked_pc;
  search->cpu->receipt.ranges[1] =
      (struct receipt_range){.start = goroutine.parked_sp, .end = goroutine.stack_end};
  return 1;
}

// For a thread on Go's own stack. `m.curg` is the goroutine that it left, and moves by a word or
// two between versions.
VERIFIED_ONCE long find_parked_goroutine(struct cpu_state *cpu, __u64 machine, __u64 system) {
  enum { WORDS = 8 };
  struct goroutine_search search = {cpu, machine, system};
  return cpu ? bpf_loop(WORDS, look_for_parked_goroutine, &search, 0) : 0;
}

// The end of the stack of the present `g`, or zero if this is not Go. It is odd for Go's own stack.
VERIFIED_ONCE __u64 end_of_go_stack(struct cpu_state *cpu, __u64 present, __u64 sp) {
  struct goroutine goroutine;
  if (!read_goroutine(present, &goroutine) || !is_on_stack_of(&goroutine, sp)) return 0;
  __u64 machine = goroutine.machine, end = goroutine.stack_end, system = read_user_word(machine);
  if (system == present) {
    find_parked_goroutine(cpu, machine, system);
    return end | 1;
  }
  return read_goroutine(system, &goroutine) && goroutine.machine == machine ? end & ~1ull : 0;
}

struct signal_search {
  struct cpu_state *cpu;
  __u64 start;
  __u64 size;
};

static long look_for_signal_context(__u32 index, struct signal_search *search) {
#ifdef FOR_X86_64
  enum { TO_SAVED_SP = 144 };
#else
  enum { TO_SAVED_SP = 416 };
#endif
  __u64 address = ((search->start + search->size) & ~15ull) - ((__u64)index + 1) * 16;
  if (read_user_word(address) != search->start || read_user_word(address + 16) != search->size)
    return 0;
  search->cpu->found = read_user_word(address + TO_SAVED_SP);
  return 1;
}

// For a handler on the alternate stack: the stack pointer that its signal interrupted, or zero. The
// kernel has saved that near the top, in a ucontext_t that also describes the alternate stack.
VERIFIED_ONCE __u64 find_interrupted_sp(struct cpu_state *cpu, __u64 start, __u64 size, __u64 sp) {
  enum { MAX_SIGNAL_FRAME_BYTES = 32 * 1024 };
  struct signal_search search = {cpu, start, size};
  __u64 bytes = start + size - sp;
  if (!cpu) return 0;
  cpu->found = 0;
  bpf_loop((bytes < MAX_SIGNAL_FRAME_BYTES ? bytes : MAX_SIGNAL_FRAME_BYTES) / 16,
           look_for_signal_context, &search, 0);
  return cpu->found;
}

static __always_inline bool has_stack(const struct task_struct *task,
                                      const struct pt_regs *registers) {
#ifndef FOR_X86_64
  enum { IS_32_BIT = 0x10 };  // We cannot unwind those.
  if (registers->pstate & IS_32_BIT) return false;
#endif
  return !(task->flags & TASK_HAS_NO_USER_SIDE) && task->mm && registers->sp;
}

// Sets the receipt's ranges. One whose end is not known gets zero for it.
VERIFIED_ONCE long find_ranges(const struct shared_state *shared, struct cpu_state *cpu) {
  struct task_struct *task = bpf_get_current_task_btf();
  const struct pt_regs *registers = (const struct pt_regs *)bpf_task_pt_regs(task);
  if (!shared || !cpu || !has_stack(task, registers)) return 0;
  struct receipt_range *ranges = cpu->receipt.ranges;
  __u64 sp = ranges[0].start = registers->sp, go_end = 0;
  if (sp - task->sas_ss_sp - 1 < task->sas_ss_size) {
    ranges[0].end = task->sas_ss_sp + task->sas_ss_size;
    sp = ranges[1].start = find_interrupted_sp(cpu, task->sas_ss_sp, task->sas_ss_size, sp);
    if (!sp) return 0;
  } else {
    go_end = end_of_go_stack(cpu, current_goroutine(task, registers), sp);
  }
  // Go only guesses the end of its own stack if C has made that, so then its word comes last.
  __u64 end = go_end & 1 ? 0 : go_end;
  end = end ?: end_of_main_stack(shared, task, sp);
  end = end ?: end_of_thread_stack(cpu, thread_pointer(task), sp);
  *(ranges[0].end ? &ranges[1].end : &ranges[0].end) = end ?: go_end & ~1ull;
  return 0;
}
