#include "src/profiling/capture/ptrace/tracer/thread_status.h"

#include <signal.h>
#include <sys/ptrace.h>

#include "src/base/file.h"
#include "src/profiling/process/proc_text.h"

// Kernels before 5.9 show only whether there is any filter.
static uint64_t count_seccomp_filters(const struct buffer *text) {
  return proc_parse_status(text, "\nSeccomp:", 10) +
         proc_parse_status(text, "\nSeccomp_filters:", 10);
}

struct thread_status thread_status_read(pid_t tid) {
  const uint64_t stopping =
      SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
  AUTO_BUFFER struct buffer text = {0};
  file_read(&text, MIB, "/proc/%d/status", tid);
  struct thread_status status = {.blocked = proc_parse_status(&text, "\nSigBlk:", 16),
                                 .caught = proc_parse_status(&text, "\nSigCgt:", 16)};
  status.pending =
      (proc_parse_status(&text, "\nSigPnd:", 16) | proc_parse_status(&text, "\nShdPnd:", 16)) &
      ~status.blocked;
  status.cutting = status.caught | (stopping & ~proc_parse_status(&text, "\nSigIgn:", 16));
  uint64_t theirs = count_seccomp_filters(&text);
  status.is_sandboxed = theirs && (!file_read(&text, MIB, "/proc/self/status") ||
                                   theirs > count_seccomp_filters(&text));
  return status;
}

bool thread_status_handles_interruptions(const struct thread_status *status) {
  enum { LIBC_SET_ID = 33 };  // glibc catches it in every program with threads.
  return status->caught &
         ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
           SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(LIBC_SET_ID));
}

// ptrace() gives the mask that will be put back.
bool thread_status_has_mask_of_call(const struct thread_status *status, pid_t tid) {
  uint64_t own = 0;
  return !ptrace(PTRACE_GETSIGMASK, tid, sizeof own, &own) && own != status->blocked;
}
