// Sends requests through libcurl, and tries each again while the server is away.
#pragma once

#include "src/push/settings.h"

struct sender;

// Null on failure. The settings must outlive it.
struct sender *sender_create(const struct push_settings *settings, struct error *error);
void sender_destroy(struct sender *sender);

// The address without a password or a query.
const char *sender_address(const struct sender *sender);

// All but the first set the error.
enum send_result {
  SEND_ACCEPTED,
  SEND_REJECTED,   // The server refuses all or some of these profiles, and would do so again.
  SEND_TOO_LARGE,  // So it might take them in parts.
  SEND_FAILED,     // It would take no others either.
};

enum send_result sender_send(struct sender *sender, const struct buffer *request,
                             struct error *error);
