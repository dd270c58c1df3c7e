// Sends one trace after another, each in as many requests as the server's limits ask for.
#pragma once

#include "src/push/request.h"
#include "src/push/sender.h"

struct pusher {
  const struct push_settings *settings;
  struct sender *sender;
  struct request_limits limits;  // They fall when a server finds a request too large.
  // May be null. Called after each request that got its answer.
  bool (*on_progress)(struct pusher *pusher, struct error *error);
  size_t position;  // In the present trace, as for request_encode.
  uint64_t requests, rejected_requests;
};

// It needs a deinit whether or not this succeeds.
bool pusher_init(struct pusher *pusher, const struct push_settings *settings, struct error *error);
void pusher_deinit(struct pusher *pusher);

// The last two set the error. What the server rejects is only logged and counted.
enum push_result { PUSH_DONE, PUSH_UNREADABLE, PUSH_FAILED };

// Takes over the descriptor, which is -1 if opening has failed, and starts at the pusher's
// position.
enum push_result pusher_send_file(struct pusher *pusher, int fd, const char *path,
                                  struct error *error);
