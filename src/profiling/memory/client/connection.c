#include "src/profiling/memory/client/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

// This much is all that a stalled daemon can add to the start of a program.
enum { DEFAULT_WAIT_MS = 250 };

static struct {
  struct sockaddr_un address;
  socklen_t address_bytes;  // Zero if this process takes no part.
  long wait_ms;
} settings;

void connection_configure(void) {
  const char *name = getenv(HEAP_SOCKET_VARIABLE), *wait = getenv(HEAP_WAIT_VARIABLE);
  if (getauxval(AT_SECURE)) return;  // Its stacks are not for whoever started it.
  settings.address_bytes =
      heap_socket_address(name && *name ? name : HEAP_DEFAULT_SOCKET, &settings.address);
  settings.wait_ms = wait ? strtol(wait, NULL, 10) : DEFAULT_WAIT_MS;
}

// Anybody may bind an abstract name, and the daemon sees our stacks.
static bool is_trusted(int peer) {
  struct ucred daemon;
  return settings.address.sun_path[0] ||
         (!getsockopt(peer, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){sizeof daemon}) &&
          (!daemon.uid || daemon.uid == geteuid()));
}

static bool send_file(int peer, int file) {
  union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof file)];
  } rights = {.room = {0}};
  rights.header.cmsg_len = CMSG_LEN(sizeof file);
  rights.header.cmsg_level = SOL_SOCKET;
  rights.header.cmsg_type = SCM_RIGHTS;
  memcpy(rights.room + CMSG_LEN(0), &file, sizeof file);
  struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                           .msg_iovlen = 1,
                           .msg_control = &rights,
                           .msg_controllen = sizeof rights};
  return syscall(SYS_sendmsg, peer, &message, MSG_NOSIGNAL) == 1;
}

// The daemon answers by hanging up.
static void hand_over(int file) {
  int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (peer < 0) return;
  if (!syscall(SYS_connect, peer, &settings.address, settings.address_bytes) && is_trusted(peer) &&
      send_file(peer, file)) {
    struct timespec left = {settings.wait_ms / 1000, settings.wait_ms % 1000 * 1000000};
    syscall(SYS_ppoll, &(struct pollfd){peer, POLLIN, 0}, 1, &left, NULL, 0);
  }
  syscall(SYS_close, peer);
}

struct heap_control *connection_open(void) {
  struct rlimit file_size;  // Passing it would raise SIGXFSZ.
  if (!settings.address_bytes || getrlimit(RLIMIT_FSIZE, &file_size) ||
      file_size.rlim_cur < HEAP_RING_OFFSET) {
    return NULL;
  }
  int file = memfd_create(HEAP_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0) return NULL;
  struct heap_control *control = MAP_FAILED;
  if (!ftruncate(file, HEAP_RING_OFFSET) && !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (control != MAP_FAILED) {
    madvise(control, sizeof *control, MADV_DONTFORK);
    control->version = HEAP_PROTOCOL_VERSION;
    memcpy(control->socket_name, settings.address.sun_path, sizeof control->socket_name);
    hand_over(file);
  }
  syscall(SYS_close, file);
  return control == MAP_FAILED ? NULL : control;
}
