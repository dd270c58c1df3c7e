#include "src/profiling/memory/seccomp_filter.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/mman.h>

#include "src/base/macros.h"
#include "src/profiling/memory/protocol.h"

#if defined(__x86_64__)
#define OUR_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OUR_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

// A filter has at most 4,096 instructions, and tests few arguments of any one call.
enum { MAX_STEPS = 64 * 1024, MAX_OPEN_BRANCHES = 64 };

#define ANY ANY_VALUE
#define ANY_ARGUMENTS \
  { ANY, ANY, ANY, ANY }

// Every call that the library makes and the loader does not.
static const struct {
  unsigned purposes;
  struct planned_call call;
} calls[] = {
    {FOR_SAMPLING, {SYS_mmap, {0, ANY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS}}},
    {FOR_SAMPLING, {SYS_munmap, ANY_ARGUMENTS}},
    {FOR_SAMPLING, {SYS_mremap, {ANY, 0, ANY, MREMAP_MAYMOVE}}},
    {FOR_SAMPLING, {SYS_madvise, {ANY, ANY, MADV_DONTFORK, ANY}}},
    {FOR_SAMPLING, {SYS_madvise, {ANY, ANY, MADV_NOHUGEPAGE, ANY}}},
    {FOR_SAMPLING, {SYS_madvise, {ANY, ANY, MADV_DONTNEED, ANY}}},
    {FOR_SAMPLING, {SYS_madvise, {ANY, ANY, MADV_DONTDUMP, ANY}}},
    {FOR_SAMPLING, {SYS_futex, {ANY, FUTEX_WAIT, ANY, ANY}}},
    {FOR_SAMPLING, {SYS_futex, {ANY, FUTEX_WAKE, ANY, ANY}}},
    {FOR_SAMPLING, {SYS_futex, {ANY, FUTEX_WAIT_PRIVATE, ANY, ANY}}},
    {FOR_SAMPLING, {SYS_futex, {ANY, FUTEX_WAKE_PRIVATE, ANY, ANY}}},
    {FOR_SAMPLING, {SYS_rt_sigprocmask, {ANY, ANY, 0, sizeof(uint64_t)}}},
    {FOR_SAMPLING, {SYS_clock_gettime, {CLOCK_MONOTONIC, ANY, ANY, ANY}}},
    {FOR_SAMPLING, {SYS_clock_gettime, {CLOCK_REALTIME, ANY, ANY, ANY}}},
    {FOR_SAMPLING, {SYS_getpid, ANY_ARGUMENTS}},
    {FOR_MAPPINGS | FOR_STARTING, {SYS_openat, {ANY, ANY, O_RDONLY | O_CLOEXEC, ANY}}},
    {FOR_MAPPINGS | FOR_STARTING | FOR_ATTACHING, {SYS_close, ANY_ARGUMENTS}},
    {FOR_MAPPINGS, {SYS_read, ANY_ARGUMENTS}},
    {FOR_OTHER_MEMORY, {SYS_gettid, ANY_ARGUMENTS}},
    {FOR_OTHER_MEMORY, {SYS_process_vm_readv, ANY_ARGUMENTS}},
    {FOR_STARTING, {SYS_socket, {AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ANY}}},
    {FOR_STARTING, {SYS_connect, ANY_ARGUMENTS}},
    {FOR_STARTING, {SYS_getsockopt, {ANY, SOL_SOCKET, SO_PEERCRED, ANY}}},
    {FOR_STARTING, {SYS_geteuid, ANY_ARGUMENTS}},
    {FOR_STARTING, {SYS_sendmsg, ANY_ARGUMENTS}},
    {FOR_STARTING, {SYS_ppoll, ANY_ARGUMENTS}},
    {FOR_STARTING | FOR_ATTACHING, {SYS_prlimit64, {0, ANY, 0, ANY}}},
    {FOR_STARTING | FOR_ATTACHING, {SYS_memfd_create, ANY_ARGUMENTS}},
    {FOR_STARTING, {SYS_ftruncate, ANY_ARGUMENTS}},
    {FOR_STARTING, {SYS_fcntl, {ANY, F_ADD_SEALS, ANY, ANY}}},
    {FOR_STARTING, {SYS_mmap, {0, ANY, PROT_READ | PROT_WRITE, MAP_SHARED}}},
    {FOR_STARTING | FOR_ATTACHING, {SYS_madvise, {ANY, ANY, MADV_WIPEONFORK, ANY}}},
    {FOR_STARTING, {SYS_openat, {ANY, ANY, O_RDONLY | O_NONBLOCK | O_CLOEXEC, ANY}}},
    {FOR_STARTING, {SYS_faccessat, ANY_ARGUMENTS}},
    {FOR_STARTING, {SYS_newfstatat, ANY_ARGUMENTS}},
    {FOR_STARTING, {SYS_pread64, ANY_ARGUMENTS}},
    {FOR_MEASURING, {SYS_mincore, ANY_ARGUMENTS}},
    {FOR_ATTACHING, {SYS_mmap, {ANY, ANY, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED}}},
    {FOR_ATTACHING, {SYS_mmap, {ANY, ANY, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED}}},
    {FOR_ATTACHING, {SYS_restart_syscall, ANY_ARGUMENTS}},
    {FOR_WRAPPING, {SYS_mprotect, {ANY, ANY, PROT_READ | PROT_WRITE, ANY}}},
    {FOR_WRAPPING, {SYS_mprotect, {ANY, ANY, PROT_READ | PROT_WRITE | PROT_EXEC, ANY}}},
};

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

unsigned seccomp_filter_find_forbidden(const struct sock_fprog *filter) {
  unsigned purposes = 0;
  for (size_t i = 0; i < COUNT_OF(calls); i++)
    if (seccomp_filter_may_kill(filter, &calls[i].call)) purposes |= calls[i].purposes;
  return purposes;
}

// No address, size or descriptor is -1, so each call fails once the filter has let it pass.
void seccomp_filter_try_calls(volatile int *number) {
  for (size_t i = 0; i < COUNT_OF(calls); i++) {
    long words[COUNT_OF(calls[i].call.arguments)];
    for (size_t j = 0; j < COUNT_OF(words); j++)
      words[j] = calls[i].call.arguments[j] == ANY ? -1 : calls[i].call.arguments[j];
    *number = calls[i].call.number;
    syscall(*number, words[0], words[1], words[2], words[3], -1L, 0L);
  }
  *number = -1;
}

// The file is read in pieces, since a list of groups can make it larger than the stack.
int seccomp_filter_count(void) {
  static const char key[] = "\nSeccomp_filters:\t";
  long file = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
  if (file < 0) return -1;
  char text[512];
  int count = 0;
  long size;
  for (size_t matched = 0; (size = syscall(SYS_read, file, text, sizeof text)) > 0;) {
    for (const char *letter = text; letter < text + size; letter++) {
      if (!key[matched] && *letter != '\n') {
        count = count * 10 + *letter - '0';
      } else {
        matched = *letter == key[matched] ? matched + 1 : *letter == '\n';
      }
    }
  }
  syscall(SYS_close, file);
  return size ? -1 : count;
}
