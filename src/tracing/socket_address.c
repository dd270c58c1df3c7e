#include "src/tracing/socket_address.h"

#include <netdb.h>
#include <stdio.h>
#include <sys/un.h>

#include <linux/vm_sockets.h>

#include "src/base/text.h"

#define VSOCK_SCHEME "vsock://"

const char *socket_address_discover(void) {
  const char *name = getenv("PERFETTO_PRODUCER_SOCK_NAME");
  if (name && *name) return name;
  return access("/run/perfetto/", X_OK) == 0 ? "/run/perfetto/traced-producer.sock"
                                             : "/tmp/perfetto-producer";
}

static bool parse_local(const char *name, struct socket_address *address, struct error *error) {
  struct sockaddr_un *local = (struct sockaddr_un *)&address->storage;
  size_t length = strlen(name);
  if (length >= sizeof local->sun_path) {
    return error_set(error, "the name is longer than %zu bytes; choose a shorter one",
                     sizeof local->sun_path - 1);
  }
  local->sun_family = AF_UNIX;
  memcpy(local->sun_path, name, length);
  if (name[0] == '@') local->sun_path[0] = 0;
  address->size = offsetof(struct sockaddr_un, sun_path) + length + (name[0] != '@');
  return true;
}

static bool parse_vsock(const char *place, struct socket_address *address, struct error *error) {
  char *colon;
  uint64_t port;
  long long cid = strtoll(place, &colon, 10);
  if (colon == place || *colon != ':' || cid < -1 || cid > UINT32_MAX ||
      !text_to_number(colon + 1, &port) || port > UINT32_MAX) {
    return error_set(error, "write a vsock address as " VSOCK_SCHEME "CID:PORT, with two numbers");
  }
  *(struct sockaddr_vm *)&address->storage =
      (struct sockaddr_vm){.svm_family = AF_VSOCK, .svm_cid = cid, .svm_port = port};
  address->size = sizeof(struct sockaddr_vm);
  return true;
}

static bool parse_tcp(const char *name, const char *colon, struct socket_address *address,
                      struct error *error) {
  bool bracketed = name[0] == '[' && colon[-1] == ']';
  char host[NI_MAXHOST];
  snprintf(host, sizeof host, "%.*s", (int)(colon - name) - 2 * bracketed, name + bracketed);
  // The service takes a name without brackets for IPv4.
  struct addrinfo hints = {.ai_family = bracketed ? AF_INET6 : AF_INET, .ai_socktype = SOCK_STREAM};
  struct addrinfo *found;
  int failure = getaddrinfo(host, colon + 1, &hints, &found);
  if (failure) return error_set(error, "%s; check the host's name", gai_strerror(failure));
  memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
  address->size = found->ai_addrlen;
  freeaddrinfo(found);
  return true;
}

bool socket_address_parse(const char *name, struct socket_address *address, struct error *error) {
  *address = (struct socket_address){0};
  if (text_starts_with(name, VSOCK_SCHEME)) {
    return parse_vsock(name + strlen(VSOCK_SCHEME), address, error);
  }
  const char *colon = strrchr(name, ':');
  uint64_t port;
  if (name[0] == '@' || strchr(name, '/') || !colon || !text_to_number(colon + 1, &port)) {
    return parse_local(name, address, error);
  }
  if (!port || port > UINT16_MAX) return error_set(error, "choose a port from 1 to 65535");
  return parse_tcp(name, colon, address, error);
}
