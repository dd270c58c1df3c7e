#include "src/profiling/memory/client/sandbox.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/connection.h"
#include "src/profiling/memory/client/loaded_file.h"

static _Atomic unsigned forbidden;
static _Atomic int known_filters = -1;

int sandbox_count_known_filters(void) {
  if (known_filters >= 0) return known_filters;
  int count = seccomp_filter_count();
  if (count < 0 || count > heap_number_in(getenv(HEAP_FILTERS_VARIABLE))) forbidden = FOR_ANYTHING;
  known_filters = MAX(count, 0);
  return known_filters;
}

void sandbox_trust(int filters, unsigned forbidden_purposes) {
  known_filters = filters;
  forbidden = forbidden_purposes;
}

bool sandbox_forbids(unsigned purposes) {
  return atomic_load_explicit(&forbidden, memory_order_relaxed) & purposes;
}

// A program may pass a bad address, to learn what the kernel supports.
static bool is_readable(const void *start, size_t bytes) {
  return start && stack_copy_is_readable((uintptr_t)start) &&
         stack_copy_is_readable((uintptr_t)start + bytes - sizeof(uint64_t));
}

// The daemon must be told now, while we still may.
static void forbid(unsigned purposes) {
  if (purposes & FOR_SAMPLING) purposes = FOR_ANYTHING;
  if ((purposes & FOR_STARTING) && !sandbox_forbids(FOR_STARTING))
    connection_report_obstacle(HEAP_SANDBOX_FOR_CHILDREN, "");
  if (purposes & FOR_SAMPLING) client_give_up(ENDED_BY_SANDBOX);
  forbidden |= purposes;
}

// The strict mode allows next to nothing.
static void prepare_for(bool is_strict, const struct sock_fprog *filter) {
  KEEP_ERRNO;
  sandbox_count_known_filters();
  if (sandbox_forbids(FOR_SAMPLING)) return;
  if (is_strict) {
    forbid(FOR_ANYTHING);
  } else if (is_readable(filter, sizeof *filter) && filter->len &&
             is_readable(filter->filter, filter->len * sizeof *filter->filter)) {
    forbid(seccomp_filter_find_forbidden(filter));
    known_filters++;
  }
}

__attribute__((used)) static struct {
  long (*syscall)(long number, ...);  // The assembly below reads it.
  int (*prctl)(int option, ...);
} next __asm__("next_functions");

DEFINE_OWN(syscall)
DEFINE_OWN(prctl)

__attribute__((constructor)) void sandbox_link(void) {
  LINK_NEXT(syscall)
  LINK_NEXT(prctl)
}

enum { MAX_ARGUMENTS = 6 };

// As in libc, those that the caller has not given are whatever lies in their place.
#define TAKE_ARGUMENTS(words, last)                                        \
  long words[MAX_ARGUMENTS];                                               \
  va_list list;                                                            \
  va_start(list, last);                                                    \
  for (int i = 0; i < MAX_ARGUMENTS; i++) (words)[i] = va_arg(list, long); \
  va_end(list)

static void watch_prctl(int option, const long *words) {
  if (option == PR_SET_SECCOMP) prepare_for(words[0] == SECCOMP_MODE_STRICT, at(words[1]));
}

EXPORTED int prctl(int option, ...) {
  TAKE_ARGUMENTS(words, option);
  watch_prctl(option, words);
  return NEXT(prctl)(option, words[0], words[1], words[2], words[3]);
}

// libc has no function for seccomp(2), so libseccomp and all others come through here.
__attribute__((used)) static long watch_syscall(long number, ...) {
  TAKE_ARGUMENTS(words, number);
  if (number == SYS_prctl) watch_prctl((int)words[0], words + 1);
  if (number == SYS_seccomp && (int)words[0] == SECCOMP_SET_MODE_FILTER)
    prepare_for(false, at(words[2]));
  if (number == SYS_seccomp && (int)words[0] == SECCOMP_SET_MODE_STRICT && !(int)words[1])
    prepare_for(true, NULL);
  return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

// All other calls jump on, and leave the stack as it is: rt_sigreturn reads it, and the child of a
// vfork writes over any frame of ours. Only assembly can promise that.
#define TEXT_OF(number) #number
#define NUMBER(name) TEXT_OF(name)
// clang-format off
__asm__(".pushsection .text; .globl syscall; .type syscall, %function; .balign 16\n"
        "syscall: .cfi_startproc\n"
#if defined(__x86_64__)
        "endbr64\n"
        "cmp $" NUMBER(SYS_prctl) ", %edi; je watch_syscall\n"
        "cmp $" NUMBER(SYS_seccomp) ", %edi; je watch_syscall\n"
        "mov next_functions(%rip), %r11; test %r11, %r11; jz watch_syscall\n"
        "jmp *%r11\n"
#else
        "hint 34\n"  // A target for calls, where branches are protected.
        "cmp w0, " NUMBER(SYS_prctl) "; b.eq watch_syscall\n"
        "cmp w0, " NUMBER(SYS_seccomp) "; b.eq watch_syscall\n"
        "adrp x16, next_functions; ldr x16, [x16, :lo12:next_functions]; cbz x16, watch_syscall\n"
        "br x16\n"
#endif
        ".cfi_endproc; .size syscall, . - syscall; .popsection");
// clang-format on
