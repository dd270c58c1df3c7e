#include "src/profiling/capture/stop/tracer/cut_call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "src/base/file.h"

enum { FIRST_RESTART_CODE = 512, MAX_TRANSFER_BYTES = 0x7ffff000, MEMORY_DEVICES = 1 };

static uint64_t number_after(const struct buffer *text, const char *key, int base) {
  const char *line = text->size ? strstr((const char *)text->data, key) : NULL;
  return line ? strtoull(line + strlen(key), NULL, base) : 0;
}

// Whether a signal that would have cut the call without us is on its way: one that has a handler,
// or that stops the process.
static bool has_true_signal(pid_t tid, int signal) {
  const uint64_t stopping =
      1 << (SIGSTOP - 1) | 1 << (SIGTSTP - 1) | 1 << (SIGTTIN - 1) | 1 << (SIGTTOU - 1);
  AUTO_BUFFER struct buffer status = {0};
  file_read(&status, MIB, "/proc/%d/status", tid);
  uint64_t pending =
      (number_after(&status, "\nSigPnd:", 16) | number_after(&status, "\nShdPnd:", 16)) &
      ~number_after(&status, "\nSigBlk:", 16);
  if (signal) pending |= UINT64_C(1) << (signal - 1);
  return pending & (number_after(&status, "\nSigCgt:", 16) | stopping);
}

// A short count is usual for a regular file that ends, and for a descriptor that does not block.
static bool goes_on_to_the_end(pid_t tid, int fd, bool is_plain_read) {
  AUTO_BUFFER struct buffer text = {0};
  struct statx file;
  if (statx(AT_FDCWD, buffer_format(&text, "/proc/%d/fd/%d", tid, fd), AT_STATX_DONT_SYNC,
            STATX_TYPE, &file))
    return false;
  if (is_plain_read)
    return S_ISCHR(file.stx_mode) && file.stx_rdev_major == MEMORY_DEVICES &&
           file.stx_rdev_minor <= 9;
  return !S_ISREG(file.stx_mode) && file_read(&text, KIB, "/proc/%d/fdinfo/%d", tid, fd) &&
         !(number_after(&text, "flags:", 8) & O_NONBLOCK);
}

static bool read_parts(struct cut_call *cut, int memory, uint64_t address, uint64_t count) {
  if (count > IOV_MAX || !VECTOR_RESERVE(&cut->parts, count + 1)) return false;
  cut->parts.count = count;
  size_t bytes = count * sizeof *cut->parts.items;
  return pread(memory, cut->parts.items, bytes, (off_t)address) == (ssize_t)bytes;
}

// Lists the buffers of a call, and chooses the call that transfers one of them.
static bool plan(struct cut_call *cut, const struct system_call *call, int memory) {
  const uint64_t *given = call->arguments;
  struct msghdr message;
  cut->next = *call;
  cut->buffer_argument = call->number != SYS_getrandom;
  switch (call->number) {
    case SYS_writev:
      cut->next.number = SYS_write;
      return read_parts(cut, memory, given[1], given[2]);
    case SYS_sendmsg:
      cut->next =
          (struct system_call){SYS_sendto, .arguments = {given[0], [3] = given[2] & ~MSG_FASTOPEN}};
      return !(given[2] & MSG_DONTWAIT) &&
             pread(memory, &message, sizeof message, (off_t)given[1]) == sizeof message &&
             read_parts(cut, memory, (uintptr_t)message.msg_iov, message.msg_iovlen);
    case SYS_sendto:
      if (given[3] & (MSG_DONTWAIT | MSG_FASTOPEN)) return false;
      break;
    case SYS_recvfrom:
      if ((given[3] & (MSG_WAITALL | MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC)) != MSG_WAITALL ||
          given[4])
        return false;
      break;
  }
  struct iovec whole;
  memcpy(&whole, given + cut->buffer_argument, sizeof whole);
  return VECTOR_PUSH(&cut->parts, whole);
}

// False if that was all.
static bool advance(struct cut_call *cut, size_t bytes) {
  cut->done_bytes += (int64_t)bytes;
  for (; cut->next_part < cut->parts.count; cut->next_part++) {
    struct iovec *part = &cut->parts.items[cut->next_part];
    size_t taken = MIN(bytes, part->iov_len);
    *part = (struct iovec){(char *)part->iov_base + taken, part->iov_len - taken};
    bytes -= taken;
    if (part->iov_len) return cut->done_bytes < MAX_TRANSFER_BYTES;
  }
  return false;
}

static void make_next_call(struct cut_call *cut, pid_t tid) {
  struct machine machine = cut->original;
  memcpy(cut->next.arguments + cut->buffer_argument, &cut->parts.items[cut->next_part],
         sizeof(struct iovec));
  machine_make_call(&machine, &cut->next);
  machine_write(tid, &machine);
}

static bool is_transfer(int64_t number) {
  return number == SYS_write || number == SYS_writev || number == SYS_sendto ||
         number == SYS_sendmsg || number == SYS_read || number == SYS_recvfrom ||
         number == SYS_getrandom;
}

struct cut_call *cut_call_mend(pid_t tid, struct machine *machine, int memory, int signal) {
  struct system_call call;
  int64_t result = machine_result(machine);
  if ((result <= 0 && result != -EINTR) || !machine_find_call(tid, machine, memory, &call))
    return NULL;
  // close() has done its work even when it fails.
  if (result == -EINTR && call.number != SYS_close && !has_true_signal(tid, signal)) {
    machine_repeat_call(machine, &call);
    machine_write(tid, machine);
  }
  struct cut_call *cut = result > 0 && is_transfer(call.number) ? calloc(1, sizeof *cut) : NULL;
  if (!cut || !plan(cut, &call, memory) || !advance(cut, result) ||
      (call.number != SYS_getrandom &&
       !goes_on_to_the_end(tid, (int)call.arguments[0], call.number == SYS_read)) ||
      has_true_signal(tid, signal)) {
    cut_call_destroy(cut);
    return NULL;
  }
  cut->original = *machine;
  make_next_call(cut, tid);
  return cut;
}

// While we trace it, even a signal that it ignores cuts a call.
static bool has_more_after_call(struct cut_call *cut, pid_t tid) {
  struct machine now;
  if (!machine_read(tid, &now)) return false;
  int64_t result = machine_result(&now);
  bool was_cut = result == -EINTR || result <= -FIRST_RESTART_CODE;
  if (!(was_cut || (result > 0 && advance(cut, result))) || cut->must_end) return false;
  make_next_call(cut, tid);
  return true;
}

bool cut_call_go_on(struct cut_call *cut, pid_t tid, int wait_status) {
  int signal = WSTOPSIG(wait_status);
  if (signal == (SIGTRAP | 0x80)) {
    cut->is_inside = !cut->is_inside;
    if (cut->is_inside || has_more_after_call(cut, tid)) return true;
  } else if (!cut->must_end &&
             (signal == SIGTRAP && wait_status >> 16 ? true : !has_true_signal(tid, signal))) {
    return true;
  }
  machine_set_result(&cut->original, cut->done_bytes);
  machine_write(tid, &cut->original);
  return false;
}

void cut_call_destroy(struct cut_call *cut) {
  if (cut) VECTOR_FREE(&cut->parts);
  free(cut);
}
