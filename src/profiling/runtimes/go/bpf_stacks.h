// Finds the ends of Go's stacks, and the goroutine that a thread has left for its system stack.
// runtimes/bpf_stacks.h includes this.
#pragma once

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

struct goroutine_search {
  struct runtime_stack *found;
  __u64 machine;
  __u64 system;
};

// `m.curg` is that goroutine, and moves by a word or two between versions.
static long look_for_parked_goroutine(__u32 index, struct goroutine_search *search) {
  enum { FIRST_WORD = 20 };
  struct goroutine goroutine;
  __u64 address = read_user_word(search->machine + (FIRST_WORD + (__u64)index) * 8);
  if (address == search->system || !read_goroutine(address, &goroutine) ||
      goroutine.machine != search->machine)
    return 0;
  if (!is_on_stack_of(&goroutine, goroutine.parked_sp)) return 1;
  search->found->parked_pc = goroutine.parked_pc;
  search->found->parked_sp = goroutine.parked_sp;
  search->found->parked_end = goroutine.stack_end;
  return 1;
}

// `current` is where Go keeps its current `g`. In another program it is anything.
VERIFIED_ONCE long find_goroutine_stack(struct runtime_stack *found, __u64 current, __u64 sp) {
  enum { SEARCHED_WORDS = 8 };
  struct goroutine goroutine;
  if (!found || !read_goroutine(current, &goroutine) || !is_on_stack_of(&goroutine, sp)) return 0;
  __u64 machine = goroutine.machine, end = goroutine.stack_end, system = read_user_word(machine);
  if (system == current) {
    found->guessed_end = end;  // Go only guesses the end of a system stack that C has made.
    return bpf_loop(SEARCHED_WORDS, look_for_parked_goroutine,
                    &(struct goroutine_search){found, machine, system}, 0);
  }
  if (read_goroutine(system, &goroutine) && goroutine.machine == machine) found->end = end;
  return 0;
}

static __always_inline void go_find_stack(struct runtime_stack *found,
                                          const struct user_registers *registers, __u64 thread) {
#ifdef FOR_X86_64
  find_goroutine_stack(found, thread ? read_user_word(thread - 8) : 0, registers->sp);
#else
  (void)thread;
  find_goroutine_stack(found, registers->general[28], registers->sp);
#endif
}
