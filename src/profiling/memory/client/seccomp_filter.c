#include "src/profiling/memory/client/seccomp_filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stddef.h>

#include "src/base/macros.h"

#if defined(__x86_64__)
#define OUR_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OUR_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

// A filter has at most 4,096 instructions, and tests few arguments of any one call.
enum { MAX_STEPS = 64 * 1024, MAX_OPEN_BRANCHES = 64 };

struct path {
  size_t place;
  int64_t accumulator;  // Its 32 bits, or ANY_VALUE.
};

static int64_t load(const struct planned_call *call, uint32_t offset) {
  if (offset == offsetof(struct seccomp_data, nr)) return call->number;
  if (offset == offsetof(struct seccomp_data, arch)) return OUR_ARCHITECTURE;
  size_t index = (offset - offsetof(struct seccomp_data, args)) / sizeof(uint64_t);
  if (index >= COUNT_OF(call->arguments) || call->arguments[index] == ANY_VALUE) return ANY_VALUE;
  return (uint32_t)((uint64_t)call->arguments[index] >> (offset % sizeof(uint64_t) ? 32 : 0));
}

static bool holds(uint16_t test, uint32_t value, uint32_t constant) {
  if (test == BPF_JEQ) return value == constant;
  if (test == BPF_JGT) return value > constant;
  return test == BPF_JGE ? value >= constant : value & constant;
}

static bool kills(struct sock_filter ending) {
  uint32_t action = ending.k & SECCOMP_RET_ACTION_FULL;
  return BPF_RVAL(ending.code) != BPF_K ||
         (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG && action != SECCOMP_RET_ERRNO &&
          action != SECCOMP_RET_TRACE && action != SECCOMP_RET_USER_NOTIF);
}

// We follow neither the index register nor the scratch memory.
static int64_t compute(struct sock_filter step, int64_t accumulator,
                       const struct planned_call *call) {
  if (step.code == (BPF_LD | BPF_W | BPF_ABS)) return load(call, step.k);
  if (step.code == (BPF_ALU | BPF_AND | BPF_K) && (accumulator != ANY_VALUE || !step.k))
    return accumulator & step.k;
  bool keeps_it = BPF_CLASS(step.code) == BPF_LDX || BPF_CLASS(step.code) == BPF_ST ||
                  BPF_CLASS(step.code) == BPF_STX || step.code == (BPF_MISC | BPF_TAX);
  return keeps_it ? accumulator : ANY_VALUE;
}

bool seccomp_filter_may_kill(const struct sock_fprog *filter, const struct planned_call *call) {
  struct path paths[MAX_OPEN_BRANCHES] = {{0}};
  size_t count = 1;
  for (int steps = 0; count; steps++) {
    struct path *path = &paths[count - 1];
    if (steps == MAX_STEPS || count == COUNT_OF(paths) || path->place >= filter->len) return true;
    struct sock_filter step = filter->filter[path->place++];
    if (BPF_CLASS(step.code) == BPF_RET) {
      if (kills(step)) return true;
      count--;
    } else if (BPF_CLASS(step.code) != BPF_JMP) {
      path->accumulator = compute(step, path->accumulator, call);
    } else if (BPF_OP(step.code) == BPF_JA) {
      path->place += step.k;
    } else if (BPF_SRC(step.code) == BPF_K && path->accumulator != ANY_VALUE) {
      path->place += holds(BPF_OP(step.code), path->accumulator, step.k) ? step.jt : step.jf;
    } else {
      paths[count++] = (struct path){path->place + step.jt, path->accumulator};
      path->place += step.jf;
    }
  }
  return false;
}
