// The fields of the kernel's structs that the program reads. The loader finds where each is in the
// running kernel, by its name.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
// This one needs those above.
#include <bpf/bpf_helpers.h>

#include "src/profiling/capture/bpf/shared.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct mm_struct {
  unsigned long start_stack;
  unsigned long stack_vm;
  struct {
    void *vdso;
  } context;
};

#ifdef FOR_X86_64
struct pt_regs {
  unsigned long ip;
  unsigned long sp;
};
struct desc_struct {
  __u16 limit0;
};
struct thread_struct {
  struct desc_struct tls_array[3];
  unsigned long fsbase;
};
#else
struct pt_regs {
  __u64 regs[31];
  __u64 sp;
  __u64 pc;
  __u64 pstate;
};
struct thread_struct {
  struct {
    unsigned long tp_value;
  } uw;
};
#endif

struct task_struct {
  unsigned int flags;
  struct mm_struct *mm;
  int tgid;
  struct task_struct *group_leader;
  __u64 start_time;
  char comm[16];
  unsigned long sas_ss_sp;
  unsigned long sas_ss_size;
  struct css_set *cgroups;
  __u64 self_exec_id;
  struct thread_struct thread;
};

#pragma clang attribute pop

// A kernel thread, or one that io_uring or vhost runs inside a process.
enum { TASK_HAS_NO_USER_SIDE = 0x00200000 | 0x00000010 };

// What a perf event gives its program, as `struct bpf_perf_event_data`.
struct overflow {
#ifdef FOR_X86_64
  __u64 before_pc[16], pc, after_pc[4];
#else
  __u64 before_pc[32], pc, after_pc[1];
#endif
  __u64 period;
};

// The verifier checks such a function once, on its own, and not again for each path that leads to
// it. That is most of what loading costs. Its pointers count as possibly null.
#define VERIFIED_ONCE __attribute__((noinline))

// The verifier must see that an index is in bounds. A test in C does not ensure that, since the
// compiler may go on with a copy that it made before the test.
#define AT_MOST(value, limit)                                             \
  ({                                                                      \
    __u64 bounded = (value);                                              \
    __asm__("if %0 <= %1 goto +1\n%0 = %1" : "+r"(bounded) : "i"(limit)); \
    bounded;                                                              \
  })

// What the steps of one run share. Whatever they change is in the maps, since the verifier would
// otherwise follow each of its values.
struct run {
  struct shared_state *shared;
  struct cpu_state *cpu;
};

// Zero if it is not resident.
static __always_inline __u64 read_user_word(__u64 address) {
  __u64 word;
  bpf_probe_read_user(&word, sizeof word, (const void *)address);
  return word;
}
