// What BPF code shares: the sampler of capture/bpf, and the parts of it that runtimes supply.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
// This header needs those above.
#include <bpf/bpf_helpers.h>

#include "src/profiling/runtimes/runtime_stack.h"

// The kernel lends the helpers that read memory only to a program that declares such a licence.
char declared_license[] SEC("license") = "Dual MIT/GPL";

// The registers of user code, whose order is part of the kernel's ABI.
struct user_registers {
#ifdef FOR_X86_64
  __u64 general[16], pc, cs, flags, sp, ss;
#else
  __u64 general[31], sp, pc, pstate;
#endif
};

#ifdef FOR_X86_64
enum {
  USER_FRAME_POINTER = 4,
  USER_FIRST_ARGUMENT = 14,
  USER_BYTECODE = 0
};  // Among the general ones.
#else
enum { USER_FRAME_POINTER = 29, USER_FIRST_ARGUMENT = 0, USER_BYTECODE = 28 };
#endif

// The loader sets the number of entries.
#define ARRAY_MAP(name, value_bytes, flags) \
  struct {                                  \
    __uint(type, BPF_MAP_TYPE_ARRAY);       \
    __uint(map_flags, flags);               \
    __uint(key_size, sizeof(__u32));        \
    __uint(value_size, value_bytes);        \
  } name SEC(".maps")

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

// Zero if it is not resident.
static __always_inline __u64 read_user_word(__u64 address) {
  __u64 word;
  bpf_probe_read_user(&word, sizeof word, (const void *)address);
  return word;
}
