#include "src/profiling/attach/thread_choice.h"

#include <sys/syscall.h>

#include "src/base/file.h"
#include "src/profiling/process/proc.h"

enum { PAUSE_US = 2000 };

// The last of three numbers.
static uint64_t read_turns(pid_t tid, struct buffer *text) {
  const char *last =
      file_read(text, KIB, "/proc/%d/schedstat", tid) ? strrchr((char *)text->data, ' ') : NULL;
  return last ? strtoull(last, NULL, 10) : 0;
}

// The kernel repeats these, and keeps the rest of a time-out. A transfer may be half done, and a
// socket's time-out would start anew.
static bool is_in_patient_call(pid_t tid) {
  struct proc_blocked_call call;
  if (!proc_unguarded_blocked_call(tid, &call)) return false;
  AUTO_BUFFER struct buffer path = {0};
  char link[8] = "";
  switch (call.number) {
#if defined(__x86_64__)
    case SYS_poll:
    case SYS_select:
    case SYS_pause:
    case SYS_open:
#endif
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigsuspend:
    case SYS_openat:  // Of a named pipe.
    case SYS_flock:
    case SYS_fcntl:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
    case SYS_semop:
    case SYS_accept:  // Its time-out is only a server's way to look up now and then.
    case SYS_accept4:
      return true;
#if defined(__x86_64__)
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
      return (int)call.arguments[3] < 0;
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
      return !call.arguments[3];
    case SYS_rt_sigtimedwait:
      return !call.arguments[2];
    case SYS_read:
      return readlink(buffer_format(&path, "/proc/%d/fd/%d", tid, (int)call.arguments[0]), link,
                      sizeof link - 1) > 0 &&
             strcmp(link, "socket:") != 0;
    default:
      return false;
  }
}

static int compare_ids(const void *left, const void *right) {
  return COMPARE(((const struct thread_look *)left)->tid, ((const struct thread_look *)right)->tid);
}

bool thread_choice_look(pid_t pid, thread_looks *looks) {
  AUTO_BUFFER struct buffer text = {0};
  AUTO_VECTOR thread_looks before = {0};
  bool has_memory = true;
  looks->count = 0;
  PROC_EACH (tid, &(struct proc){0}, pid)
    has_memory &= VECTOR_PUSH(&before, (struct thread_look){tid, .turns = read_turns(tid, &text)});
  VECTOR_SORT(&before, compare_ids);
  usleep(PAUSE_US);
  PROC_EACH (tid, &(struct proc){0}, pid) {
    struct thread_look look = {tid, .turns = read_turns(tid, &text)};
    const struct thread_look *earlier =
        before.count ? bsearch(&look, before.items, before.count, sizeof look, compare_ids) : NULL;
    struct proc_stat stat;
    if (!proc_unguarded_stat(tid, &stat) || stat.is_zombie || stat.is_ending || stat.is_stopped)
      continue;
    look.is_restless = stat.is_running || !earlier || earlier->turns != look.turns;
    look.is_patient = !look.is_restless && stat.is_interruptible && is_in_patient_call(tid);
    has_memory &= VECTOR_PUSH(looks, look);
  }
  return has_memory && before.count;
}
