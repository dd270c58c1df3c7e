// A connection to the service that carries length-prefixed frames, and never blocks the loop.
// For the loop thread only.
#pragma once

#include <uv.h>

#include "protos/ipc.pb-c.h"
#include "src/base/buffer.h"
#include "src/tracing/socket_address.h"

// The service closes a connection on which a frame, with its length, passes 128 KiB.
enum { IPC_MAX_FRAME_BYTES = 128 * 1024 - 4 };

struct ipc_channel {
  // Neither callback runs inside a call to this module. Only on_closed may close the channel.
  void (*on_frame)(struct ipc_channel *channel, const Pb__IpcFrame *frame);
  void (*on_closed)(struct ipc_channel *channel, const char *reason);

  int fd;
  uv_poll_t *poll;
  int received_fd;  // The last descriptor that arrived, or -1. The owner may take it.
  const char *failure;
  struct buffer input;
  struct buffer output;
  size_t output_sent;
};

// Starts to connect. Frames may be sent at once. The caller has set the callbacks.
bool ipc_channel_open(struct ipc_channel *channel, uv_loop_t *loop,
                      const struct socket_address *address, struct error *error);
// Does nothing if the channel is not open.
void ipc_channel_close(struct ipc_channel *channel);

void ipc_channel_send(struct ipc_channel *channel, const Pb__IpcFrame *frame);

// Gives up on the connection: on_closed follows, with this reason.
void ipc_channel_fail(struct ipc_channel *channel, const char *reason);

static inline size_t ipc_channel_backlog_bytes(const struct ipc_channel *channel) {
  return channel->output.size - channel->output_sent;
}
