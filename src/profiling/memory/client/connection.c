#include "src/profiling/memory/client/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/mman.h>

// This much is all that a stalled daemon can add to the start of a program.
enum { DEFAULT_WAIT_MS = 250 };

static struct {
  struct sockaddr_un address;
  socklen_t address_bytes;  // Zero if this process takes no part.
  long wait_ms;
  enum heap_first_malloc first_malloc;
  enum heap_obstacle obstacle;
} settings;

void connection_configure(enum heap_first_malloc first_malloc, enum heap_obstacle obstacle) {
  const char *name = getenv(HEAP_SOCKET_VARIABLE), *wait = getenv(HEAP_WAIT_VARIABLE);
  if (getauxval(AT_SECURE)) return;  // Its stacks are not for whoever started it.
  settings.address_bytes =
      heap_socket_address(name && *name ? name : HEAP_DEFAULT_SOCKET, &settings.address);
  settings.wait_ms = wait ? heap_number_in(wait) : DEFAULT_WAIT_MS;
  settings.first_malloc = first_malloc;
  settings.obstacle = obstacle;
}

// Anybody may bind an abstract name, and the daemon sees our stacks.
static bool is_trusted(int peer) {
  struct ucred daemon;
  return settings.address.sun_path[0] ||
         (!getsockopt(peer, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){sizeof daemon}) &&
          (!daemon.uid || daemon.uid == geteuid()));
}

// Returns -1 if no daemon listens.
static int connect_to_daemon(void) {
  int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (peer < 0 ||
      (!syscall(SYS_connect, peer, &settings.address, settings.address_bytes) && is_trusted(peer)))
    return peer;
  syscall(SYS_close, peer);
  return -1;
}

// Closes `peer`, which may be -1. The daemon answers by hanging up.
static void introduce(int peer, enum heap_obstacle obstacle, int file, const char *program) {
  if (peer < 0) return;
  union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof file)];
  } rights = {.room = {0}};
  rights.header.cmsg_len = CMSG_LEN(sizeof file);
  rights.header.cmsg_level = SOL_SOCKET;
  rights.header.cmsg_type = SCM_RIGHTS;
  memcpy(rights.room + CMSG_LEN(0), &file, sizeof file);
  struct iovec parts[] = {{&(uint8_t){obstacle}, 1},
                          {(char *)program, strnlen(program, HEAP_MAX_NAME_BYTES)}};
  struct msghdr message = {.msg_iov = parts,
                           .msg_iovlen = 2,
                           .msg_control = &rights,
                           .msg_controllen = obstacle == HEAP_NO_OBSTACLE ? sizeof rights : 0};
  struct timespec left = {settings.wait_ms / 1000, settings.wait_ms % 1000 * 1000000};
  if (syscall(SYS_sendmsg, peer, &message, MSG_NOSIGNAL) > 0)
    syscall(SYS_ppoll, &(struct pollfd){peer, POLLIN, 0}, 1, &left, NULL, 0);
  syscall(SYS_close, peer);
}

static enum heap_obstacle make_control(int *file, struct heap_control **control) {
  if (!heap_file_may_grow_to(HEAP_RING_OFFSET)) return HEAP_OVER_SIZE_LIMIT;
  *file = memfd_create(HEAP_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (*file < 0) return errno == EMFILE ? HEAP_NO_DESCRIPTOR : HEAP_NO_FILE;
  if (ftruncate(*file, HEAP_RING_OFFSET) || fcntl(*file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
    return HEAP_NO_FILE;
  struct heap_control *page =
      mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
  if (page == MAP_FAILED) return HEAP_NO_FILE;
  madvise(page, sizeof *page, MADV_DONTFORK);
  page->version = HEAP_PROTOCOL_VERSION;
  page->first_malloc = settings.first_malloc;
  page->obstacle = settings.obstacle;
  memcpy(page->socket_name, settings.address.sun_path, sizeof page->socket_name);
  *control = page;
  return HEAP_NO_OBSTACLE;
}

void connection_report_obstacle(enum heap_obstacle reason, const char *program) {
  if (settings.address_bytes) introduce(connect_to_daemon(), reason, -1, program);
}

struct heap_control *connection_open(void) {
  if (!settings.address_bytes) return NULL;
  struct heap_control *control = NULL;
  int peer = connect_to_daemon(), file = -1;
  enum heap_obstacle obstacle = make_control(&file, &control);
  introduce(peer, obstacle, file, "");
  if (file >= 0) syscall(SYS_close, file);
  return control;
}
