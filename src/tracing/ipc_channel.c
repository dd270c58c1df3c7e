#include "src/tracing/ipc_channel.h"

#include <endian.h>
#include <errno.h>
#include <netinet/tcp.h>

#include "src/base/cursor.h"
#include "src/base/fd_passing.h"
#include "src/base/handle.h"
#include "src/tracing/wire.h"

enum {
  READ_BYTES = 16 * 1024,
  // A host that vanishes sends no reset. Probes find that out within a few minutes.
  KEEPALIVE_IDLE_S = 60,
  KEEPALIVE_INTERVAL_S = 10,
};

static void on_ready(uv_poll_t *poll, int status, int events);

static void watch(struct ipc_channel *channel) {
  bool writing = ipc_channel_backlog_bytes(channel) > 0;
  uv_poll_start(channel->poll, UV_READABLE | (writing ? UV_WRITABLE : 0), on_ready);
}

void ipc_channel_fail(struct ipc_channel *channel, const char *reason) {
  if (!channel->failure) channel->failure = reason;
  shutdown(channel->fd, SHUT_RDWR);  // Which makes the socket readable.
}

static void write_backlog(struct ipc_channel *channel) {
  ssize_t sent = TEMP_FAILURE_RETRY(send(channel->fd, channel->output.data + channel->output_sent,
                                         ipc_channel_backlog_bytes(channel), MSG_NOSIGNAL));
  if (sent < 0) {
    if (errno != EAGAIN && errno != ENOTCONN) ipc_channel_fail(channel, strerror(errno));
    return;
  }
  channel->output_sent += sent;
  if (channel->output_sent >= channel->output.size / 2) {
    buffer_consume(&channel->output, channel->output_sent);
    channel->output_sent = 0;
  }
  if (!channel->output.size && channel->output.capacity > MIB) buffer_deinit(&channel->output);
}

void ipc_channel_send(struct ipc_channel *channel, const Pb__IpcFrame *frame) {
  if (!channel->poll || channel->failure) return;
  bool was_idle = !ipc_channel_backlog_bytes(channel);
  uint32_t length = htole32(pb__ipc_frame__get_packed_size(frame));
  if (!buffer_append(&channel->output, &length, sizeof length) ||
      !wire_pack(&channel->output, &frame->base)) {
    ipc_channel_fail(channel, "out of memory");
  } else if (was_idle) {
    write_backlog(channel);
    if (ipc_channel_backlog_bytes(channel)) watch(channel);
  }
}

static void deliver_frames(struct ipc_channel *channel) {
  struct cursor rest = cursor_over(channel->input.data, channel->input.size);
  while (!channel->failure) {
    struct cursor next = rest;
    uint32_t length = le32toh(cursor_u32(&next));
    if (length > IPC_MAX_FRAME_BYTES) {
      ipc_channel_fail(channel, "an oversized frame arrived; is this Perfetto's producer socket?");
    }
    const uint8_t *body = cursor_take(&next, length);
    if (!body) break;
    AUTO_MESSAGE Pb__IpcFrame *frame = pb__ipc_frame__unpack(NULL, length, body);
    if (frame) {
      channel->on_frame(channel, frame);
    } else {
      ipc_channel_fail(channel, "a malformed frame arrived; is this Perfetto's producer socket?");
    }
    rest = next;
  }
  buffer_consume(&channel->input, channel->input.size - rest.left);
}

static void read_input(struct ipc_channel *channel) {
  uint8_t *room = buffer_room(&channel->input, READ_BYTES);
  struct passed_fds passed = NO_PASSED_FDS;
  ssize_t got = room ? fd_passing_read(channel->fd, room, READ_BYTES, 0, &passed) : -1;
  if (got <= 0) {
    if (!got) ipc_channel_fail(channel, "the service closed the connection");
    if (got && errno != EAGAIN) ipc_channel_fail(channel, strerror(errno));
    return;
  }
  if (passed.fds[0] >= 0) {
    close_at(&channel->received_fd);
    channel->received_fd = take_fd(&passed.fds[0]);
  }
  fd_passing_close(&passed);
  channel->input.size += got;
  deliver_frames(channel);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
  struct ipc_channel *channel = poll->data;
  if (status < 0 || events & UV_READABLE) read_input(channel);
  if (status < 0) ipc_channel_fail(channel, "the connection broke");
  if (!channel->failure && events & UV_WRITABLE) {
    if (ipc_channel_backlog_bytes(channel)) write_backlog(channel);
    watch(channel);
  }
  if (channel->failure) channel->on_closed(channel, channel->failure);
}

static void tune_tcp(int fd) {
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
  setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
  setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_S}, sizeof(int));
}

bool ipc_channel_open(struct ipc_channel *channel, uv_loop_t *loop,
                      const struct socket_address *address, struct error *error) {
  int family = address->storage.ss_family;
  AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0 || (connect(fd, (const struct sockaddr *)&address->storage, address->size) &&
                 errno != EINPROGRESS)) {
    return error_set(error, "%s", strerror(errno));
  }
  if (family == AF_INET || family == AF_INET6) tune_tcp(fd);
  channel->poll = handle_new_poll(loop, fd, channel);
  if (!channel->poll) return error_out_of_memory(error);
  channel->fd = take_fd(&fd);
  channel->received_fd = -1;
  watch(channel);
  return true;
}

void ipc_channel_close(struct ipc_channel *channel) {
  if (!channel->poll) return;
  handle_close(channel->poll);
  close_at(&channel->fd);
  close_at(&channel->received_fd);
  buffer_deinit(&channel->input);
  buffer_deinit(&channel->output);
  *channel = (struct ipc_channel){.on_frame = channel->on_frame, .on_closed = channel->on_closed};
}
