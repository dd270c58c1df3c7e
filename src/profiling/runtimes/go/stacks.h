// Finds the end of the Go stack that a thread is on, and the other stack that holds its callers.
// The BPF sampler and the tracer both run this, for any process. Whoever includes it first defines:
//
//   GO_READ(memory, address, out)  Fills `*out` from the process. False if it cannot.
//   GO_LOOP(count, step, context)  Calls `step` with each index, until it returns true.
//   GO_STACKS_FUNCTION             What goes before a function that is not to be inlined.
#pragma once

#include "src/profiling/runtimes/runtime_stack.h"

#if defined(FOR_X86_64) || defined(__x86_64__)
#define GO_FOR_X86_64
#endif

// The start of Go's `g`, which stands for a goroutine or for a thread's system stack.
struct goroutine {
  __u64 stack_start, stack_end, unused[4];
  __u64 machine;  // Go's `m`, for the thread that runs it. It starts with the system stack's `g`.
  __u64 parked_sp, parked_pc;
};

static inline __attribute__((always_inline)) __u64 go_read_word(int memory, __u64 address) {
  __u64 word;
  return GO_READ(memory, address, &word) ? word : 0;
}

static inline __attribute__((always_inline)) bool read_goroutine(int memory, __u64 address,
                                                                 struct goroutine *goroutine) {
  enum { MAX_STACK_BYTES = 1024 * 1024 * 1024 };
  return may_be_pointer(address) && GO_READ(memory, address, goroutine) &&
         goroutine->stack_end - goroutine->stack_start - 1 < MAX_STACK_BYTES &&
         may_be_pointer(goroutine->stack_start) && may_be_pointer(goroutine->machine);
}

static inline __attribute__((always_inline)) bool is_on_stack_of(const struct goroutine *goroutine,
                                                                 __u64 sp) {
  return sp >= goroutine->stack_start && sp < goroutine->stack_end;
}

// For a word of the `m` that may be `curg`, the goroutine that its thread runs. True if it is.
GO_STACKS_FUNCTION long find_parked_goroutine(struct runtime_stack *found, __u64 address,
                                              __u64 machine, int memory) {
  struct goroutine goroutine;
  if (!found || !read_goroutine(memory, address, &goroutine) || goroutine.machine != machine)
    return false;
  if (!is_on_stack_of(&goroutine, goroutine.parked_sp)) return true;
  found->parked_pc = goroutine.parked_pc;
#ifndef GO_FOR_X86_64
  // The third word after these. Before Go 1.25 it is the fourth, and the third is zero.
  __u64 link = address + sizeof goroutine + 16;
  found->parked_link = go_read_word(memory, link) ?: go_read_word(memory, link + 8);
#endif
  found->parked_sp = goroutine.parked_sp;
  found->parked_end = goroutine.stack_end;
  return true;
}

// A goroutine that calls the vDSO moves to the system stack without being parked. The vDSO keeps
// frame pointers, which lead back.
static inline __attribute__((always_inline)) void follow_frame_pointers(
    struct runtime_stack *found, const struct goroutine *goroutine, __u64 fp, int memory) {
  enum { MAX_VDSO_FRAMES = 3 };
#pragma GCC unroll 3  // Linux 6.1 refuses some forms of loop.
  for (int i = 0; i < MAX_VDSO_FRAMES; i++)
    if (may_be_pointer(fp) && !is_on_stack_of(goroutine, fp)) fp = go_read_word(memory, fp);
  if (!is_on_stack_of(goroutine, fp) || (found->parked_sp && found->parked_sp <= fp)) return;
  found->parked_pc = 0;
  found->parked_sp = fp;
  found->parked_end = goroutine->stack_end;
}

// `current` is a `g` of the thread, and in another program anything. False if the thread is on no
// stack of Go's.
GO_STACKS_FUNCTION long find_stack_of(struct runtime_stack *found, const struct stack_query *query,
                                      __u64 current, int memory) {
  enum { FIRST_CURG_WORD = 20, CURG_WORDS = 8, MACHINE_BYTES = 512 };  // `curg` moves a little.
  struct goroutine goroutine, system;
  if (!found || !query || !read_goroutine(memory, current, &goroutine)) return false;
  __u64 machine = goroutine.machine, system_address = go_read_word(memory, machine);
  if (!read_goroutine(memory, system_address, &system) || system.machine != machine) return false;
  if (current != system_address && is_on_stack_of(&goroutine, query->sp)) {
    found->end = goroutine.stack_end;
    // C may have called back. Without C, a thread's variables are in its `m`, if it has any.
    if (query->thread_pointer && query->thread_pointer - machine > MACHINE_BYTES) {
      found->parked_sp = system.parked_sp;
      found->guessed_end = system.stack_end;
    }
    return true;
  }
  if (!is_on_stack_of(&system, query->sp)) return false;
  found->guessed_end = system.stack_end;  // Go only guesses the end of a stack that C has made.
#pragma GCC unroll 8
  for (__u64 i = FIRST_CURG_WORD; i < FIRST_CURG_WORD + CURG_WORDS; i++) {
    __u64 address = go_read_word(memory, machine + 8 * i);
    if (address != system_address && find_parked_goroutine(found, address, machine, memory)) break;
  }
  if (current != system_address) follow_frame_pointers(found, &goroutine, query->fp, memory);
  return true;
}

struct variable_search {
  struct runtime_stack *found;
  __u64 thread_pointer, goroutine;
  int memory;
};

// A thread's variables lie below its thread pointer on x86-64, and above it on arm64.
static inline __attribute__((always_inline)) __u64 variable_at(__u64 thread_pointer, __u64 index) {
#ifdef GO_FOR_X86_64
  return thread_pointer - 8 - 8 * index;
#else
  return thread_pointer + 16 + 8 * index;
#endif
}

static long look_for_variable(__u32 index, struct variable_search *search) {
  if (go_read_word(search->memory, variable_at(search->thread_pointer, index)) != search->goroutine)
    return false;
  search->found->hint = index;
  return true;
}

// Go keeps its `g` in a register, which C may overwrite. It also keeps it in the thread's first
// variable, unless C has variables too. Then the hint is the place at which it was last found.
static inline __attribute__((always_inline)) void go_find_stack(struct runtime_stack *found,
                                                                const struct stack_query *query,
                                                                int memory) {
  enum { SEARCHED_VARIABLES = 256 };
  __u64 thread = query->thread_pointer, hint = found->hint;
  if (thread &&
      (find_stack_of(found, query, go_read_word(memory, variable_at(thread, 0)), memory) ||
       (hint &&
        find_stack_of(found, query, go_read_word(memory, variable_at(thread, hint)), memory))))
    return;
  if (!find_stack_of(found, query, query->context_register, memory) || !found->end || !thread)
    return;
  struct variable_search search = {found, thread, query->context_register, memory};
  GO_LOOP(SEARCHED_VARIABLES, look_for_variable, &search);
}
