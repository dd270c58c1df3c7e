#include "src/report/threads/thread_waits.h"

#include <fnmatch.h>
#include <limits.h>
#include <linux/futex.h>
#include <seccomp.h>

// The start of glibc's pthread_mutex_t.
struct mutex_head {
  uint32_t word;
  uint32_t count;
  int32_t owner;
};

// A plain mutex that has waiters holds 2. A mutex that is robust or inherits priority holds its
// owner, and so does the word on which pthread_join waits.
static void read_futex(struct thread_wait *thread, const uint64_t *arguments) {
  enum { CONTENDED = 2, FUTEX_LOCK_PI_WITH_CLOCK = 13 };
  AUTO_BUFFER struct buffer bytes = {0};
  struct mutex_head head = {0};
  uint32_t operation = arguments[1] & FUTEX_CMD_MASK, expected = arguments[2];
  thread->address = arguments[0];
  proc_file_read_memory(&(struct proc){0}, &bytes, sizeof head, thread->tid, thread->address);
  if (bytes.size != sizeof head) return;
  memcpy(&head, bytes.data, sizeof head);
  bool inherits_priority = operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI_WITH_CLOCK;
  if (!inherits_priority && head.word != expected) return;
  thread->owner_id = head.word == CONTENDED && !inherits_priority
                         ? head.owner
                         : (pid_t)(head.word & FUTEX_TID_MASK);
  if (thread->owner_id <= 0) return;
  thread->awaits = inherits_priority || head.word == CONTENDED || (head.word & FUTEX_WAITERS)
                       ? AWAITS_MUTEX
                       : AWAITS_END_OF_THREAD;
}

static bool takes_descriptor(const char *call) {
  return !fnmatch(
      "@(read!(link*)|@(write|pread|pwrite|recv|send|accept|connect|flock|fcntl|fsync|"
      "fdatasync|ioctl|splice)*)",
      call, FNM_EXTMATCH);
}

static void read_call(struct thread_wait *thread) {
  AUTO_BUFFER struct buffer text = {0};
  struct proc_blocked_call call;
  if (proc_file_read(&(struct proc){0}, &text, KIB, thread->tid, "syscall") ||
      !proc_parse_blocked_call((char *)text.data, &call) || call.number < 0)
    return;
  uint32_t own = seccomp_arch_native(),
           narrow = own == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM;
  thread->call =
      seccomp_syscall_resolve_num_arch(call.sp <= UINT32_MAX ? narrow : own, (int)call.number);
  if (!thread->call) return;
  if (!strcmp(thread->call, "futex")) read_futex(thread, call.arguments);
  if (takes_descriptor(thread->call))
    thread->file = proc_file_read_link(&(struct proc){0}, thread->tid,
                                       buffer_format(&text, "fd/%d", (int)call.arguments[0]));
}

// Returns whether the thread is in a pid namespace below ours.
static bool read_inner_tid(struct thread_wait *thread) {
  static const char key[] = "\nNSpid:";
  AUTO_BUFFER struct buffer status = {0};
  if (proc_file_read(&(struct proc){0}, &status, MIB, thread->tid, "status")) return false;
  proc_parse_status_column((char *)status.data, key, INT_MAX, (uint32_t *)&thread->inner_tid);
  char *ids = strstr((char *)status.data, key);
  return ids && strtol(ids + strlen(key), &ids, 10) && *ids != '\n';
}

static void add_thread(thread_waits *waits, pid_t pid, pid_t tid, bool is_nested) {
  struct thread_wait thread = {pid, tid, .inner_tid = tid};
  struct proc_stat stat;
  if (!proc_read_stat(&(struct proc){0}, pid, tid, &stat) || stat.is_zombie ||
      !VECTOR_RESERVE(waits, waits->count + 1))
    return;
  memcpy(thread.name, stat.name, sizeof thread.name);
  thread.state = stat.is_running   ? THREAD_RUNNING
                 : stat.is_stopped ? THREAD_STOPPED
                                   : THREAD_BLOCKED;
  if (is_nested) read_inner_tid(&thread);
  if (!stat.is_running) read_call(&thread);
  waits->items[waits->count++] = thread;
}

void thread_waits_add(thread_waits *waits, pid_t pid) {
  bool is_nested = read_inner_tid(&(struct thread_wait){pid, .tid = pid});
  PROC_EACH (tid, &(struct proc){0}, pid) add_thread(waits, pid, tid, is_nested);
}

// A mutex may be shared between processes, but several of them may be in other namespaces.
void thread_waits_link(thread_waits *waits) {
  VECTOR_EACH (thread, waits) {
    for (size_t i = 0; thread->awaits && i < waits->count; i++) {
      const struct thread_wait *other = &waits->items[i];
      if (other->inner_tid == thread->owner_id &&
          (other->pid == thread->pid ||
           (other->tid == other->inner_tid && thread->tid == thread->inner_tid)))
        thread->owner = other;
    }
  }
}

bool thread_waits_starts_deadlock(const thread_waits *waits, const struct thread_wait *thread) {
  const struct thread_wait *next = thread->owner;
  for (size_t steps = 0; next && next > thread && steps < waits->count; steps++) next = next->owner;
  return next == thread;
}

void thread_wait_reset(struct thread_wait *thread, enum thread_state state) {
  free(thread->call);
  free(thread->file);
  thread->call = thread->file = NULL;
  thread->awaits = AWAITS_NOTHING;
  thread->owner = NULL;
  thread->state = state;
}

void thread_waits_deinit(thread_waits *waits) {
  VECTOR_EACH (thread, waits) thread_wait_reset(thread, THREAD_RUNNING);
  VECTOR_FREE(waits);
}
