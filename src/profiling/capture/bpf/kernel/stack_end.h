// Finds where a stack ends, and which other stack holds its callers. A wrong answer can make a copy
// too short or too long, but never untrue: each piece is labelled with its address.
#pragma once

#include "src/profiling/capture/bpf/kernel/types.h"
#include "src/profiling/runtimes/bpf_stacks.h"

static __always_inline __u64 thread_pointer(const void *task) {
  __u64 pointer = FIELD(__u64, task, TASK_THREAD_POINTER);
#ifdef FOR_X86_64
  if (pointer) return pointer;
  // A 32-bit program has it as the base of a segment, whose descriptor holds that in two parts.
  bpf_probe_read_kernel(&pointer, sizeof pointer, &FIELD(__u64, task, TASK_TLS_SEGMENTS));
  pointer = (pointer >> 16 & 0xffffff) | pointer >> 56 << 24;
#endif
  return pointer;
}

// The main thread's frames end just above its first stack pointer.
static __always_inline __u64 end_of_main_stack(const struct shared_state *shared, const void *task,
                                               __u64 sp) {
  enum { MARGIN_BYTES = 64 };
  __u64 end = FIELD(__u64, memory_of(task), MM_STACK_START) + MARGIN_BYTES;
  return sp < end && end - sp <= FIELD(__u64, memory_of(task), MM_STACK_PAGES) * shared->page_bytes
             ? end
             : 0;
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

static __always_inline bool has_stack(const void *task, const struct user_registers *registers) {
#ifndef FOR_X86_64
  enum { IS_32_BIT = 0x10 };  // We cannot unwind those.
  if (registers->pstate & IS_32_BIT) return false;
#endif
  return !(FIELD(__u32, task, TASK_FLAGS) & TASK_HAS_NO_USER_SIDE) && memory_of(task) &&
         registers->sp;
}

// Sets the receipt's ranges. One whose end is not known gets zero for it.
VERIFIED_ONCE long find_ranges(const struct shared_state *shared, struct cpu_state *cpu) {
  const void *task = bpf_get_current_task_btf();
  const struct user_registers *registers = registers_of(task);
  if (!shared || !cpu || !has_stack(task, registers)) return 0;
  struct receipt_range *ranges = cpu->receipt.ranges;
  struct runtime_stack runtime = {.hint = cpu->stack_hint};
  __u64 sp = ranges[0].start = registers->sp, thread = thread_pointer(task);
  __u64 signal_start = FIELD(__u64, task, TASK_SIGNAL_STACK_START);
  __u64 signal_bytes = FIELD(__u64, task, TASK_SIGNAL_STACK_BYTES);
  if (sp - signal_start - 1 < signal_bytes) {
    ranges[0].end = signal_start + signal_bytes;
    sp = ranges[1].start = find_interrupted_sp(cpu, signal_start, signal_bytes, sp);
    if (!sp) return 0;
  } else {
    runtimes_find_stack(&runtime, registers, thread);
    cpu->stack_hint = runtime.hint;
    ranges[1] = (struct receipt_range){.start = runtime.parked_sp, .end = runtime.parked_end};
    cpu->receipt.parked_pc = runtime.parked_pc;
    cpu->receipt.parked_link = runtime.parked_link;
    ranges[0].end = runtime.end;
    if (runtime.end && !(sp = runtime.parked_sp)) return 0;
  }
  __u64 end = end_of_main_stack(shared, task, sp) ?: end_of_thread_stack(cpu, thread, sp);
  *(ranges[0].end ? &ranges[1].end : &ranges[0].end) = end ?: runtime.guessed_end;
  return 0;
}
