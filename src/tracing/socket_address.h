// Where the tracing service listens for producers.
#pragma once

#include <sys/socket.h>

#include "src/base/error.h"

struct socket_address {
  struct sockaddr_storage storage;
  socklen_t size;
};

// The name from the environment, or else the default. The default depends on whether the service
// is running, so ask again for each attempt.
const char *socket_address_discover(void);

// Takes a path, @abstract, host:port, [IPv6]:port or vsock://cid:port.
bool socket_address_parse(const char *name, struct socket_address *address, struct error *error);
