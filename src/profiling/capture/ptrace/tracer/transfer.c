#include "src/profiling/capture/ptrace/tracer/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "src/base/macros.h"
#include "src/profiling/capture/ptrace/tracer/descriptor.h"

enum { MAX_TRANSFER_BYTES = 0x7ffff000 };

// How a call is given its bytes or items. The first three are followed by a length or a count.
enum layout { BUFFER, ITEMS, IOVECS, MESSAGE, LENGTH_ALONE };

// The kinds of descriptor on which a call goes on to its end. On others a short count is usual.
enum {
  READS = 1 << DESCRIPTOR_ENDLESS,
  STREAMS = 1 << DESCRIPTOR_STREAM_SOCKET,
  DATAGRAMS = 1 << DESCRIPTOR_DATAGRAM_SOCKET,
  PIPES = 1 << DESCRIPTOR_PIPE | 1 << DESCRIPTOR_NONBLOCKING_PIPE,
  WRITES = READS | STREAMS | 1 << DESCRIPTOR_PIPE | 1 << DESCRIPTOR_TERMINAL,
  COPIES = (WRITES & ~PIPES) | 1 << DESCRIPTOR_NONBLOCKING_STREAM_SOCKET | 1 << DESCRIPTOR_FILE,
  SEND_FLAGS = MSG_NOSIGNAL | MSG_MORE | MSG_EOR | MSG_DONTROUTE | MSG_CONFIRM,
  RECEIVE_FLAGS = MSG_WAITALL | MSG_NOSIGNAL | MSG_CMSG_CLOEXEC,
};

// An argument is given by its index, and zero is none.
static const struct transfer_form {
  int number;
  enum layout layout;
  int argument;     // The one that the layout describes.
  int descriptors;  // Of the first argument, or zero.
  int flags_argument, allowed_flags, needed_flags;
  int added_flags;        // For our calls.
  int time_out_argument;  // With a time-out, a short count is usual.
  size_t item_bytes;
} forms[] = {
    {SYS_read, BUFFER, 1, .descriptors = READS},
    {SYS_pread64, BUFFER, 1, .descriptors = READS},
    {SYS_readv, IOVECS, 1, .descriptors = READS},
    {SYS_preadv, IOVECS, 1, .descriptors = READS},
    {SYS_preadv2, IOVECS, 1, READS, .flags_argument = 5},
    {SYS_getrandom, BUFFER, .argument = 0},
    {SYS_getdents64, BUFFER, .argument = 1},
    {SYS_write, BUFFER, 1, .descriptors = WRITES},
    {SYS_writev, IOVECS, 1, .descriptors = WRITES},
    {SYS_pwritev2, IOVECS, 1, WRITES, .flags_argument = 5},
    {SYS_sendto, BUFFER, 1, STREAMS, 3, .allowed_flags = SEND_FLAGS},
    {SYS_sendmsg, MESSAGE, 1, STREAMS, 2, .allowed_flags = SEND_FLAGS},
    {SYS_sendmmsg, ITEMS, 1, DATAGRAMS, 3, SEND_FLAGS, .item_bytes = sizeof(struct mmsghdr)},
    {SYS_recvfrom, BUFFER, 1, STREAMS, 3, RECEIVE_FLAGS, .needed_flags = MSG_WAITALL},
    {SYS_recvmsg, MESSAGE, 1, STREAMS, 2, RECEIVE_FLAGS, .needed_flags = MSG_WAITALL},
    {SYS_recvmmsg, ITEMS, 1, DATAGRAMS, 3, RECEIVE_FLAGS, .time_out_argument = 4,
     .item_bytes = sizeof(struct mmsghdr)},
    {SYS_sendfile, LENGTH_ALONE, 3, .descriptors = COPIES},
    {SYS_copy_file_range, LENGTH_ALONE, 4, .descriptors = COPIES},
    // splice() takes all that the pipe holds, and waits for no more.
    {SYS_splice, LENGTH_ALONE, 4, PIPES, 5, SPLICE_F_MOVE | SPLICE_F_MORE | SPLICE_F_NONBLOCK,
     .added_flags = SPLICE_F_NONBLOCK},
};

static const struct transfer_form *form_of(int64_t number) {
  for (const struct transfer_form *form = forms; form < forms + COUNT_OF(forms); form++)
    if (form->number == number) return form;
  return NULL;
}

bool transfer_is_call(int64_t number) { return form_of(number); }

static bool read_parts(struct transfer *transfer, int memory, uint64_t address, uint64_t count) {
  if (count > IOV_MAX || !VECTOR_RESERVE(&transfer->parts, count + 1)) return false;
  transfer->parts.count = count;
  size_t bytes = count * sizeof *transfer->parts.items;
  return pread(memory, transfer->parts.items, bytes, (off_t)address) == (ssize_t)bytes;
}

static bool list_parts(struct transfer *transfer, const struct system_call *call, int memory) {
  const struct transfer_form *form = transfer->form;
  const uint64_t *given = call->arguments + form->argument;
  struct msghdr message;
  struct iovec whole = {NULL, given[0]};
  if (form->layout == IOVECS) return read_parts(transfer, memory, given[0], given[1]);
  // Our call would drop the descriptors that come with the rest of a message.
  if (form->layout == MESSAGE)
    return pread(memory, &message, sizeof message, (off_t)given[0]) == sizeof message &&
           !(call->number == SYS_recvmsg && message.msg_control) &&
           read_parts(transfer, memory, (uintptr_t)message.msg_iov, message.msg_iovlen);
  if (form->layout != LENGTH_ALONE) memcpy(&whole, given, sizeof whole);
  if (form->layout == ITEMS) whole.iov_len = MIN((uint32_t)whole.iov_len, UIO_MAXIOV);
  return VECTOR_PUSH(&transfer->parts, whole);
}

bool transfer_advance(struct transfer *transfer, size_t bytes) {
  transfer->done_bytes += (int64_t)bytes;
  for (; transfer->next_part < transfer->parts.count; transfer->next_part++) {
    struct iovec *part = &transfer->parts.items[transfer->next_part];
    size_t taken = MIN(bytes, part->iov_len);
    if (part->iov_base)
      part->iov_base = (char *)part->iov_base + taken * (transfer->form->item_bytes ?: 1);
    part->iov_len -= taken;
    bytes -= taken;
    if (part->iov_len) return transfer->done_bytes < MAX_TRANSFER_BYTES;
  }
  return false;
}

static bool poke(pid_t tid, uint64_t address, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes; done += sizeof(long)) {
    long word;
    memcpy(&word, (const char *)data + done, sizeof word);
    if (ptrace(PTRACE_POKEDATA, tid, address + done, word)) return false;
  }
  return true;
}

bool transfer_prepare_call(const struct transfer *transfer, pid_t tid, uint64_t free_top,
                           struct system_call *call) {
  const struct iovec *part = &transfer->parts.items[transfer->next_part];
  uint64_t *given = call->arguments + transfer->form->argument;
  uint64_t part_at = free_top - sizeof *part;
  struct msghdr message = {.msg_iovlen = 1};
  call->arguments[transfer->form->flags_argument] |= transfer->form->added_flags;
  switch (transfer->form->layout) {
    case BUFFER:
    case ITEMS:
      memcpy(given, part, sizeof *part);
      return true;
    case IOVECS:
      given[0] = part_at;
      given[1] = 1;
      return poke(tid, part_at, part, sizeof *part);
    case MESSAGE:
      memcpy(&message.msg_iov, &part_at, sizeof part_at);
      given[0] = part_at - sizeof message;
      return poke(tid, part_at, part, sizeof *part) &&
             poke(tid, given[0], &message, sizeof message);
    default:
      given[0] = part->iov_len;
      return true;
  }
}

bool transfer_plan(struct transfer *transfer, pid_t tid, const struct system_call *call,
                   int memory) {
  const struct transfer_form *form = transfer->form = form_of(call->number);
  int flags = form->flags_argument ? (int)call->arguments[form->flags_argument] : 0;
  return !(flags & ~form->allowed_flags) && (flags & form->needed_flags) == form->needed_flags &&
         !(form->time_out_argument && call->arguments[form->time_out_argument]) &&
         list_parts(transfer, call, memory) && transfer_advance(transfer, call->result) &&
         (!form->descriptors ||
          form->descriptors & 1 << descriptor_find_kind(tid, (int)call->arguments[0]));
}

void transfer_deinit(struct transfer *transfer) { VECTOR_FREE(&transfer->parts); }
