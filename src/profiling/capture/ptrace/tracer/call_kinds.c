#include "src/profiling/capture/ptrace/tracer/call_kinds.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "src/base/macros.h"
#include "src/profiling/capture/ptrace/tracer/descriptor.h"

// Those on a socket are fragile only if it has a time-out, which we cannot see.
static const int fragile_waits[] = {
    SYS_epoll_pwait,  SYS_epoll_pwait2,  SYS_rt_sigtimedwait, SYS_semop,    SYS_semtimedop,
    SYS_io_getevents, SYS_io_pgetevents, SYS_io_uring_enter,  SYS_accept,   SYS_accept4,
    SYS_connect,      SYS_recvfrom,      SYS_recvmsg,         SYS_recvmmsg, SYS_sendto,
    SYS_sendmsg,      SYS_sendmmsg,
#if defined(__x86_64__)
    SYS_epoll_wait,
#endif
};

static const int other_waits[] = {
    SYS_futex,        SYS_futex_waitv,     SYS_ppoll,           SYS_pselect6,
    SYS_nanosleep,    SYS_clock_nanosleep, SYS_restart_syscall, SYS_rt_sigsuspend,
    SYS_wait4,        SYS_waitid,          SYS_msgrcv,          SYS_msgsnd,
    SYS_mq_timedsend, SYS_mq_timedreceive, SYS_flock,           SYS_fcntl,
#if defined(__x86_64__)
    SYS_poll,         SYS_select,          SYS_pause,
#endif
};

// These look for a signal before they begin. And an exec must have no tracer.
static const int starts_of_programs[] = {
    SYS_clone, SYS_clone3, SYS_execve, SYS_execveat,
#if defined(__x86_64__)
    SYS_fork,  SYS_vfork,
#endif
};

// A file of the kernel's, as in /sys, may start any work. On other descriptors these are waits.
static const int reads_and_writes[] = {SYS_read,     SYS_readv,    SYS_preadv2, SYS_write,
                                       SYS_writev,   SYS_pwritev2, SYS_splice,  SYS_tee,
                                       SYS_vmsplice, SYS_sendfile};

static bool is_among(int64_t number, const int *numbers, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (numbers[i] == number) return true;
  return false;
}

#define IS_AMONG(number, numbers) is_among(number, numbers, COUNT_OF(numbers))

// close() has done its work even when it fails. The verifier of BPF programs has an error of its
// own.
bool call_kinds_has_given_up(const struct system_call *call) {
  if (call->result == -EAGAIN)
    return call->number == SYS_bpf && (int)call->arguments[0] == BPF_PROG_LOAD;
  return machine_is_interruption(call->result) && call->number != SYS_close;
}

bool call_kinds_may_lose_work(pid_t tid, const struct system_call *call) {
  if (IS_AMONG(call->number, reads_and_writes))
    return descriptor_find_kind(tid, (int)call->arguments[0]) == DESCRIPTOR_FILE;
  return call->number >= 0 && !call_kinds_is_wait(call->number) &&
         !IS_AMONG(call->number, starts_of_programs);
}

bool call_kinds_is_wait(int64_t number) {
  return IS_AMONG(number, fragile_waits) || IS_AMONG(number, other_waits);
}

bool call_kinds_keeps_time_out(int64_t number) {
  return number == SYS_futex || number == SYS_nanosleep || number == SYS_clock_nanosleep ||
         number == SYS_restart_syscall || number == SYS_wait4 || number == SYS_waitid;
}

// The last two make the scheduler see that the thread's slice has run out.
bool call_kinds_often_yields(int64_t number) {
  return number == SYS_sched_yield || number == SYS_futex || number == SYS_clock_gettime ||
         number == SYS_getrusage;
}

bool call_kinds_is_fragile_wait(int64_t number) { return IS_AMONG(number, fragile_waits); }
