// System calls that a stop could cut short. Each mode prints how many went otherwise than they
// would have, and then how many it made.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

#include "frames.h"

enum { BYTES = 1 << 20 };
static unsigned char out[BYTES], in[BYTES];
static int ends[2];
static _Atomic long broken;

static long now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void repeat(void (*call)(void)) {
  long count = 0;
  for (long end = now_us() + budget_us; now_us() < end; count++) call();
  printf("%ld of %ld\n", broken, count);
}

// These are the waits that the kernel does not restart by itself.
static void wait_briefly(void) {
  static const struct timespec brief = {0, 20000};
  static int poller;
  sigset_t none;
  sigemptyset(&none);
  poller = poller ?: epoll_create1(0);
  for (int i = 0; i < 20000; i++) sink += i;
  broken += sigtimedwait(&none, NULL, &brief) != -1 || errno != EAGAIN;
  for (int i = 0; i < 20000; i++) sink += i;
  long start = now_us();
  broken += epoll_wait(poller, &(struct epoll_event){0}, 1, 1) != 0 || now_us() < start + 1000;
}

FRAME static void waits(void) { repeat(wait_briefly); }

static void *receive(void *is_socket) {
  for (;;) {
    ssize_t got = 0, part = 0;
    if (is_socket) got = recv(ends[0], in, BYTES, MSG_WAITALL);
    while (!is_socket && got < BYTES && (part = read(ends[0], in + got, BYTES - got)) > 0)
      got += part;
    broken += got != BYTES || memcmp(in, out, BYTES) != 0;
  }
  return NULL;
}

static struct iovec parts[] = {{out, 1000},
                               {out + 1000, 0},
                               {out + 1000, BYTES / 2},
                               {out + 1000 + BYTES / 2, BYTES / 2 - 1000}};

static void write_twice(void) {
  broken += write(ends[1], out, BYTES) != BYTES;
  broken += writev(ends[1], parts, 4) != BYTES;
}

static void send_twice(void) {
  broken += send(ends[1], out, BYTES, MSG_NOSIGNAL) != BYTES;
  broken += sendmsg(ends[1], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, 0) != BYTES;
}

static void transfer(void (*call)(void), void *is_socket) {
  pthread_t reader;
  for (int i = 0; i < BYTES; i++) out[i] = i % 251;
  if (is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) exit(1);
  pthread_create(&reader, NULL, receive, is_socket);
  repeat(call);
}

FRAME static void pipes(void) { transfer(write_twice, NULL); }
FRAME static void sockets(void) { transfer(send_twice, ends); }

static void fill(void) {
  static int zeros;
  zeros = zeros ?: open("/dev/zero", O_RDONLY);
  broken += getrandom(in, BYTES, 0) != BYTES;
  broken += read(zeros, in, BYTES) != BYTES || in[BYTES - 1] || in[BYTES - 2];
}

FRAME static void devices(void) { repeat(fill); }

static volatile sig_atomic_t alarms;
static void on_alarm(int signal) { alarms += signal == SIGALRM; }

// A signal that comes during a wait must still end it.
static void await_alarm(void) {
  static int poller;
  sigset_t alarm, none;
  sigemptyset(&none);
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  sigprocmask(SIG_BLOCK, &alarm, NULL);
  poller = poller ?: epoll_create1(0);
  alarms = 0;
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100}}, NULL);
  broken += epoll_pwait(poller, &(struct epoll_event){0}, 1, 1000, &none) != -1 || errno != EINTR ||
            alarms != 1;
}

FRAME static void signals(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
  repeat(await_alarm);
}

MAIN(MODE(waits), MODE(pipes), MODE(sockets), MODE(devices), MODE(signals))
