#include "src/profiling/waits/wait_facts.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "src/base/macros.h"
#include "src/base/text.h"

enum { NO_NUMBER = -1 };

#define CALL(name, kind) \
  { #name, SYS_##name, WAIT_IN_##kind }
#define FUNCTION(name, kind) \
  { #name, NO_NUMBER, WAIT_IN_##kind }
#if defined(__x86_64__)
#define OLD_CALL CALL
#else
#define OLD_CALL FUNCTION
#endif

// clang-format off
static const struct {
  const char *name;
  int number;
  enum wait_call kind;
} calls[] = {
    CALL(futex, FUTEX), CALL(flock, LOCK), CALL(fcntl, LOCK), FUNCTION(fcntl64, LOCK),
    CALL(wait4, JOIN), CALL(waitid, JOIN), OLD_CALL(pause, JOIN), CALL(rt_sigsuspend, JOIN),
    CALL(rt_sigtimedwait, JOIN), FUNCTION(sigsuspend, JOIN), FUNCTION(sigtimedwait, JOIN),
    CALL(nanosleep, SLEEP), CALL(clock_nanosleep, SLEEP),
    OLD_CALL(epoll_wait, POLL), CALL(epoll_pwait, POLL), CALL(epoll_pwait2, POLL),
    OLD_CALL(poll, POLL), CALL(ppoll, POLL), OLD_CALL(select, POLL), CALL(pselect6, POLL),
    FUNCTION(pselect, POLL), CALL(io_uring_enter, POLL),
    CALL(read, TRANSFER), CALL(readv, TRANSFER), CALL(preadv2, TRANSFER), CALL(write, TRANSFER),
    CALL(writev, TRANSFER), CALL(pwritev2, TRANSFER), CALL(close, TRANSFER),
    CALL(connect, SOCKET_CALL), CALL(recvfrom, SOCKET_CALL), CALL(recvmsg, SOCKET_CALL),
    CALL(recvmmsg, SOCKET_CALL), CALL(sendto, SOCKET_CALL), CALL(sendmsg, SOCKET_CALL),
    CALL(sendmmsg, SOCKET_CALL), FUNCTION(recv, SOCKET_CALL), FUNCTION(send, SOCKET_CALL),
    CALL(accept, ACCEPT), CALL(accept4, ACCEPT),
    CALL(pread64, FILE_CALL), CALL(pwrite64, FILE_CALL), CALL(preadv, FILE_CALL),
    CALL(pwritev, FILE_CALL), FUNCTION(pread, FILE_CALL), FUNCTION(pwrite, FILE_CALL),
    CALL(fsync, FILE_CALL), CALL(fdatasync, FILE_CALL), CALL(sync, FILE_CALL),
    CALL(syncfs, FILE_CALL), CALL(msync, FILE_CALL), CALL(sync_file_range, FILE_CALL),
    CALL(fallocate, FILE_CALL), CALL(ftruncate, FILE_CALL), CALL(copy_file_range, FILE_CALL),
    CALL(readahead, FILE_CALL), CALL(getdents64, FILE_CALL), CALL(statx, FILE_CALL),
    CALL(newfstatat, FILE_CALL), CALL(unlinkat, FILE_CALL), CALL(mkdirat, FILE_CALL),
    CALL(renameat, FILE_CALL), CALL(renameat2, FILE_CALL), OLD_CALL(unlink, FILE_CALL),
    OLD_CALL(mkdir, FILE_CALL), OLD_CALL(rename, FILE_CALL),
    // Only the scheduler's state tells these from the wait for a FIFO's other end.
    {"", SYS_openat, WAIT_IN_FILE_CALL},
    // The call that this goes on with shows only in the stack.
    {"", SYS_restart_syscall, WAIT_IN_UNKNOWN},
};
// clang-format on

// The word on which a join waits holds the id of the thread, and is never private.
static enum wait_call kind_of_futex(uint32_t operation, uint32_t expected) {
  enum { CONTENDED = 2, FUTEX_LOCK_PI_WITH_CLOCK = 13 };
  uint32_t command = operation & FUTEX_CMD_MASK;
  if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI_WITH_CLOCK) return WAIT_IN_LOCK;
  if (command == FUTEX_WAIT && expected == CONTENDED) return WAIT_IN_MUTEX;
  bool is_join = operation == (FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME) && expected > CONTENDED &&
                 expected <= FUTEX_TID_MASK;
  return is_join ? WAIT_IN_JOIN : WAIT_IN_FUTEX;
}

static enum wait_call refine(size_t row, const uint64_t *arguments) {
  const char *name = calls[row].name;
  if (calls[row].kind == WAIT_IN_FUTEX) return kind_of_futex(arguments[1], arguments[2]);
  if (calls[row].kind != WAIT_IN_POLL) return calls[row].kind;
  if (strstr(name, "select")) return (uint32_t)arguments[0] ? WAIT_IN_POLL : WAIT_IN_SLEEP;
  uint32_t descriptors = !strcmp(name, "poll") || !strcmp(name, "ppoll") ? arguments[1] : 2;
  return !descriptors ? WAIT_IN_SLEEP : descriptors == 1 ? WAIT_IN_POLL_OF_ONE : WAIT_IN_POLL;
}

struct wait_facts wait_facts_of_call(int64_t number, const uint64_t arguments[WAIT_ARGUMENTS]) {
  if (number < 0) return (struct wait_facts){.call = number == -1 ? WAIT_IN_FAULT : 0};
  for (size_t row = 0; row < COUNT_OF(calls); row++) {
    if (calls[row].number == number)
      return (struct wait_facts){refine(row, arguments), .argument = arguments[0]};
  }
  return (struct wait_facts){.call = WAIT_IN_OTHER_CALL};
}

enum wait_call wait_call_of_function(const char *name) {
  size_t length = strcspn(name, "@");  // A version may follow.
  for (size_t row = 0; length && row < COUNT_OF(calls); row++)
    if (!strncmp(calls[row].name, name, length) && !calls[row].name[length]) return calls[row].kind;
  return WAIT_IN_UNKNOWN;
}

enum wait_descriptor wait_descriptor_of_link(const char *link) {
  if (!link) return WAIT_ON_UNKNOWN;
  if (text_starts_with(link, "socket:")) return WAIT_ON_SOCKET;
  return *link == '/' ? WAIT_ON_FILE : WAIT_ON_OTHER;
}

enum wait_descriptor wait_descriptor_of_mode(uint32_t mode) {
  if (S_ISSOCK(mode)) return WAIT_ON_SOCKET;
  return S_ISREG(mode) || S_ISBLK(mode) ? WAIT_ON_FILE : WAIT_ON_OTHER;
}
