#include "src/profiling/capture/stop/tracer/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "src/base/file.h"

enum { MAX_TRANSFER_BYTES = 0x7ffff000, MEMORY_DEVICES = 1 };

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
  if (S_ISREG(file.stx_mode) || !file_read(&text, KIB, "/proc/%d/fdinfo/%d", tid, fd)) return false;
  const char *flags = strstr((const char *)text.data, "flags:");
  return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

static bool read_parts(struct transfer *transfer, int memory, uint64_t address, uint64_t count) {
  if (count > IOV_MAX || !VECTOR_RESERVE(&transfer->parts, count + 1)) return false;
  transfer->parts.count = count;
  size_t bytes = count * sizeof *transfer->parts.items;
  return pread(memory, transfer->parts.items, bytes, (off_t)address) == (ssize_t)bytes;
}

// Lists the buffers of a call, and chooses the call that transfers one of them.
static bool list_parts(struct transfer *transfer, const struct system_call *call, int memory) {
  const uint64_t *given = call->arguments;
  struct msghdr message;
  transfer->next = *call;
  transfer->buffer_argument = call->number != SYS_getrandom;
  switch (call->number) {
    case SYS_writev:
      transfer->next.number = SYS_write;
      return read_parts(transfer, memory, given[1], given[2]);
    case SYS_sendmsg:
      transfer->next =
          (struct system_call){SYS_sendto, .arguments = {given[0], [3] = given[2] & ~MSG_FASTOPEN}};
      return !(given[2] & MSG_DONTWAIT) &&
             pread(memory, &message, sizeof message, (off_t)given[1]) == sizeof message &&
             read_parts(transfer, memory, (uintptr_t)message.msg_iov, message.msg_iovlen);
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
  memcpy(&whole, given + transfer->buffer_argument, sizeof whole);
  return VECTOR_PUSH(&transfer->parts, whole);
}

bool transfer_advance(struct transfer *transfer, size_t bytes) {
  transfer->done_bytes += (int64_t)bytes;
  for (; transfer->next_part < transfer->parts.count; transfer->next_part++) {
    struct iovec *part = &transfer->parts.items[transfer->next_part];
    size_t taken = MIN(bytes, part->iov_len);
    *part = (struct iovec){(char *)part->iov_base + taken, part->iov_len - taken};
    bytes -= taken;
    if (!part->iov_len) continue;
    memcpy(transfer->next.arguments + transfer->buffer_argument, part, sizeof *part);
    return transfer->done_bytes < MAX_TRANSFER_BYTES;
  }
  return false;
}

bool transfer_is_call(int64_t number) {
  return number == SYS_write || number == SYS_writev || number == SYS_sendto ||
         number == SYS_sendmsg || number == SYS_read || number == SYS_recvfrom ||
         number == SYS_getrandom;
}

bool transfer_plan(struct transfer *transfer, pid_t tid, const struct system_call *call,
                   int memory) {
  return list_parts(transfer, call, memory) && transfer_advance(transfer, call->result) &&
         (call->number == SYS_getrandom ||
          goes_on_to_the_end(tid, (int)call->arguments[0], call->number == SYS_read));
}

void transfer_deinit(struct transfer *transfer) { VECTOR_FREE(&transfer->parts); }
