#include "src/profiling/memory/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "src/base/fd_passing.h"
#include "src/base/handle.h"
#include "src/profiling/memory/advice.h"
#include "src/profiling/process/background_close.h"
#include "src/profiling/process/proc.h"

enum { MAX_CONNECTIONS = 256, ACCEPTS_PER_TURN = 64, PAUSE_MS = 100 };

struct heap_connection {
  struct heap_registry *registry;
  int fd;
  uv_poll_t *poll;
  TAILQ_ENTRY(heap_connection) link;
};

static void destroy_process(struct heap_process *process) {
  handle_close(process->exit);
  close_at(&process->pidfd);
  close_at(&process->file);
  free(process);
}

static void remove_process(struct heap_process *process) {
  if (!process) return;
  hash_map_remove(&process->registry->by_pid, process->pid);
  process->registry->on_departure(process);
  destroy_process(process);
}

static void on_exit_of_process(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  remove_process(poll->data);
}

// Whether the file is a memory file that cannot shrink, so that reading its mapping cannot fault.
static bool is_safe_file(int file) {
  int seals = fcntl(file, F_GET_SEALS);  // Of any other kind of file, this asks nothing.
  struct statfs system;
  struct stat status;
  return seals >= 0 && (seals & F_SEAL_SHRINK) && !fstatfs(file, &system) &&
         system.f_type == TMPFS_MAGIC && !fstat(file, &status) &&
         status.st_size >= HEAP_RING_OFFSET;
}

static bool is_same_file(int left, int right) {
  struct stat a, b;
  return !fstat(left, &a) && !fstat(right, &b) && a.st_ino == b.st_ino;
}

// Takes over the file if it succeeds. A pid that comes with a new one has run another program.
static struct heap_process *add(struct heap_registry *registry, pid_t pid, uid_t uid, int *file) {
  if (!is_safe_file(*file)) return NULL;
  struct heap_process *process = hash_map_get(&registry->by_pid, pid);
  if (process && is_same_file(process->file, *file)) return process;
  remove_process(process);
  process = malloc(sizeof *process);
  if (!process) return NULL;
  *process = (struct heap_process){registry, pid, uid, take_fd(file), .pidfd = pidfd_open(pid, 0)};
  if (process->pidfd >= 0) process->exit = handle_new_poll(registry->loop, process->pidfd, process);
  if (process->exit && hash_map_put(&registry->by_pid, pid, process)) {
    uv_poll_start(process->exit, UV_READABLE, on_exit_of_process);
    return process;
  }
  destroy_process(process);
  return NULL;
}

static bool is_admitted(const struct heap_registry *registry, struct ucred peer) {
  if (!registry->family || peer.uid == geteuid()) return peer.pid > 0;
  return proc_descends_from(&(struct proc){0}, peer.pid, registry->family);
}

static void close_connection(struct heap_connection *connection) {
  TAILQ_REMOVE(&connection->registry->connections, connection, link);
  connection->registry->connection_count--;
  handle_close(connection->poll);
  shutdown(connection->fd, SHUT_RDWR);  // The program waits for this.
  background_close_after_peek(&connection->fd);
  free(connection);
}

// Descriptors are numbered from the lowest that is free. The last ones are left for reading the
// files of the processes that we have already, and for telling others that there is no room.
static bool leaves_enough_descriptors(int fd) {
  enum { SPARE_DESCRIPTORS = 12 };
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  return fd >= 0 && fd + SPARE_DESCRIPTORS + limit.rlim_cur / 8 < limit.rlim_cur;
}

static void answer(struct heap_registry *registry, struct ucred peer, const char *message,
                   int *file) {
  struct heap_introduction introduction = {peer.pid, .program = message + 1};
  if (*message == HEAP_NO_OBSTACLE && leaves_enough_descriptors(*file)) {
    introduction.process = add(registry, peer.pid, peer.uid, file);
  } else {
    introduction.obstacle = heap_advice_on_obstacle(*message);
  }
  if (introduction.process ? !introduction.process->target : introduction.obstacle != NULL)
    registry->on_introduction(registry, introduction);
}

void heap_registry_add_attached(struct heap_registry *registry, pid_t pid, int file,
                                const char *obstacle) {
  struct heap_introduction introduction = {pid, .obstacle = obstacle, "", .was_running = true};
  introduction.process = obstacle ? NULL : add(registry, pid, 0, &file);
  if (introduction.process || obstacle) registry->on_introduction(registry, introduction);
  close_at(&file);
}

// The message stays in the socket. Taking it out would make the kernel close the descriptors that
// do not fit, on this thread.
static void on_message(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  struct heap_connection *connection = poll->data;
  struct heap_registry *registry = connection->registry;
  struct passed_fds passed;
  struct ucred peer;
  char message[1 + HEAP_MAX_NAME_BYTES + 1] = "";
  if (fd_passing_read(connection->fd, message, sizeof message - 1, MSG_PEEK, &passed) > 0 &&
      !getsockopt(connection->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
      is_admitted(registry, peer))
    answer(registry, peer, message, &passed.fds[0]);
  for (int i = 0; i < FD_PASSING_MAX; i++) background_close(&passed.fds[i]);
  close_connection(connection);
}

static void add_connection(struct heap_registry *registry, int fd) {
  if (registry->connection_count == MAX_CONNECTIONS)
    close_connection(TAILQ_FIRST(&registry->connections));
  struct heap_connection *connection = malloc(sizeof *connection);
  uv_poll_t *poll = connection ? handle_new_poll(registry->loop, fd, connection) : NULL;
  if (!poll) {
    free(connection);
    background_close(&fd);
    return;
  }
  *connection = (struct heap_connection){registry, fd, .poll = poll};
  TAILQ_INSERT_TAIL(&registry->connections, connection, link);
  registry->connection_count++;
  uv_poll_start(poll, UV_READABLE, on_message);
}

static void on_connection(uv_poll_t *listener, int status, int events);

static void resume(uv_timer_t *timer) {
  uv_poll_start(((struct heap_registry *)timer->data)->listener, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *listener, int status UNUSED, int events UNUSED) {
  struct heap_registry *registry = listener->data;
  int fd = 0;
  for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
    fd = accept4(registry->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) break;
    add_connection(registry, fd);
    if (!leaves_enough_descriptors(fd)) break;  // Answer it before accepting another.
  }
  if (fd >= 0 || errno == EAGAIN) return;
  uv_poll_stop(listener);  // We are out of descriptors or memory, and it would wake us at once.
  uv_timer_start(registry->pause, resume, PAUSE_MS, 0);
}

// Any user's process may be a target, so anybody may connect.
static bool bind_path(struct heap_registry *registry, socklen_t size) {
  const struct sockaddr *address = (struct sockaddr *)&registry->address;
  const char *path = registry->address.sun_path;
  AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  struct stat status;
  if (!lstat(path, &status) && S_ISSOCK(status.st_mode) && connect(probe, address, size) &&
      errno == ECONNREFUSED)
    unlink(path);
  struct sockaddr_un folder = registry->address;
  mode_t mask = umask(0);
  mkdir(dirname(folder.sun_path), 0755);
  bool is_bound = !bind(registry->socket, address, size);
  umask(mask);
  return is_bound;
}

bool heap_registry_listen(struct heap_registry *registry, uv_loop_t *loop, const char *name,
                          struct error *error) {
  registry->loop = loop;
  TAILQ_INIT(&registry->connections);
  registry->socket = -1;
  if (!name) return true;
  registry->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  socklen_t size = heap_socket_address(name, &registry->address);
  if (!size)
    return error_set(error, HEAP_SOCKET_VARIABLE " is over %zu bytes; choose a shorter name",
                     sizeof registry->address.sun_path - 1);
  if (registry->socket < 0 ||
      !(*name == '@' ? !bind(registry->socket, (struct sockaddr *)&registry->address, size)
                     : bind_path(registry, size)) ||
      listen(registry->socket, SOMAXCONN)) {
    return error_set(
        error, "cannot listen at %s: %s; %s, or set " HEAP_SOCKET_VARIABLE " to another place",
        name, strerror(errno),
        errno == EADDRINUSE ? "stop the heapprofd that is there" : "run with sudo");
  }
  registry->pause = handle_new_timer(loop, registry);
  registry->listener = handle_new_poll(loop, registry->socket, registry);
  if (!registry->pause || !registry->listener) return error_out_of_memory(error);
  resume(registry->pause);
  return true;
}

void heap_registry_deinit(struct heap_registry *registry) {
  if (!registry->loop) return;
  for (struct heap_connection *connection = TAILQ_FIRST(&registry->connections), *next; connection;
       connection = next) {
    next = TAILQ_NEXT(connection, link);
    close_connection(connection);
  }
  struct heap_process *process;
  HASH_MAP_EACH (process, &registry->by_pid) destroy_process(process);
  hash_map_deinit(&registry->by_pid);
  if (registry->listener && *registry->address.sun_path) unlink(registry->address.sun_path);
  handle_close(registry->listener);
  handle_close(registry->pause);
  background_close(&registry->socket);
}

// False if the process surely has no control page. Otherwise `file` is its descriptor, or -1.
static bool open_control(struct proc *proc, pid_t pid, int *file) {
  AUTO_BUFFER struct buffer maps = {0};
  int failure = proc_file_read(proc, &maps, MAX_MAPS_BYTES, pid, "maps");
  if (failure) return failure == EACCES;
  char *rest = (char *)maps.data, *line, *dash, path[32];
  while ((line = strsep(&rest, "\n"))) {
    if (strstr(line, " rw-s 00000000 00:") && strstr(line, " /memfd:" HEAP_FILE_NAME " (deleted)"))
      break;
  }
  if (!line) return false;
  uint64_t start = strtoull(line, &dash, 16);
  // The mapping may have changed since, and only a memory file may be opened for writing.
  AUTO_CLOSE int place = proc_file_open_mapped(proc, pid, start, strtoull(dash + 1, NULL, 16));
  struct statx status;
  if (place < 0 || statx(place, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status)) return true;
  AUTO_CLOSE int own = memfd_create(HEAP_FILE_NAME, MFD_CLOEXEC);
  struct stat own_status;
  if (fstat(own, &own_status) ||
      own_status.st_dev != makedev(status.stx_dev_major, status.stx_dev_minor))
    return false;
  snprintf(path, sizeof path, "/proc/self/fd/%d", place);
  *file = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
  return true;
}

// /proc shows no mappings under the pid of such a process.
static bool is_led_by_zombie(pid_t pid) {
  struct proc_stat stat;
  return proc_read_stat(&(struct proc){0}, pid, pid, &stat) && stat.is_zombie;
}

enum heap_presence heap_registry_find(struct heap_registry *registry, pid_t pid,
                                      struct heap_process **process) {
  AUTO_CLOSE int file = -1;
  struct space_owner owner = {0};
  struct heap_control control;
  *process = hash_map_get(&registry->by_pid, pid);
  struct proc proc = {0};
  // The process may have run a program that lacks the library since it introduced itself.
  if (!open_control(&proc, pid, &file) && !(*process && is_led_by_zombie(pid))) {
    *process = NULL;
    return proc.stalls ? LIBRARY_BEHIND_LOCK : LIBRARY_ABSENT;
  }
  if (*process) return LIBRARY_PRESENT;
  if (pread(file, &control, sizeof control, 0) != sizeof control ||
      proc_read_owner(&proc, pid, &owner))
    return LIBRARY_UNREACHABLE;
  if (memcmp(control.socket_name, registry->address.sun_path, sizeof control.socket_name) != 0)
    return LIBRARY_FOR_OTHER_SOCKET;
  *process = add(registry, pid, owner.uid, &file);
  return *process ? LIBRARY_PRESENT : LIBRARY_UNREACHABLE;
}
