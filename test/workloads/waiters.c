// Waits of each kind. A mode that times its own prints each function's microseconds.
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

enum { TURN_US = 20000 };

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static int near_end, far_end, signals[2], file;

static void start(void *(*body)(void *)) { pthread_create(&(pthread_t){0}, NULL, body, NULL); }

static void work(long us) {
  for (long end = thread_time_us() + us; thread_time_us() < end;)
    for (int i = 0; i < 2000; i++) sink += i;
}

static void await(int fd) { eventfd_read(fd, &(eventfd_t){0}); }

FRAME static void *pool_worker(void *unused) {
  pthread_mutex_lock(&queue);
  while (!pthread_cond_wait(&has_job, &queue)) continue;
  return unused;
}

static void connect_ends(void) {
  struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  near_end = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, &address, sizeof address) || listen(listener, 1) ||
      getsockname(listener, &address, &(socklen_t){sizeof address}) ||
      connect(near_end, &address, sizeof address))
    exit(1);
  far_end = accept(listener, NULL, NULL);
}

CALLER(hold_ledger, (pthread_mutex_lock(&ledger), eventfd_write(signals[1], 1), usleep(TURN_US),
                     pthread_mutex_unlock(&ledger)))
CALLER(answer, (usleep(TURN_US), send(far_end, "", 1, 0)))

FRAME static void *partner(void *unused) {
  for (;; answer()) {
    await(signals[0]);
    hold_ledger();
  }
  return unused;
}

CALLER(on_lock, (pthread_mutex_lock(&ledger), pthread_mutex_unlock(&ledger)))  // lock
CALLER(on_socket, sink += read(near_end, &(char){0}, 1))
CALLER(on_timer, usleep(TURN_US))
CALLER(on_disk, sink += fdatasync(file))

static long time_of(void (*function)(void)) {
  long start_us = now_us() - thread_time_us();
  function();
  return now_us() - thread_time_us() - start_us;
}

FRAME static void reasons(void) {
  static char page[1 << 20];
  long lock_us = 0, socket_us = 0, timer_us = 0, disk_us = 0;
  connect_ends();
  file = open("written", O_WRONLY | O_CREAT, 0600);
  for (int i = 0; i < 2; i++) signals[i] = eventfd(0, 0);
  for (int i = 0; i < 8; i++) start(pool_worker);
  start(partner);
  for (long end = now_us() + budget_us; now_us() < end;) {
    eventfd_write(signals[0], 1);
    await(signals[1]);
    lock_us += time_of(on_lock);
    socket_us += time_of(on_socket);
    timer_us += time_of(on_timer);
    sink += pwrite(file, page, sizeof page, 0);
    disk_us += time_of(on_disk);
  }
  printf("on_lock %ld\non_socket %ld\non_timer %ld\non_disk %ld\n", lock_us, socket_us, timer_us,
         disk_us);
}

CALLER(after_long_job, eventfd_write(signals[0], 1))
CALLER(after_short_job, eventfd_write(signals[0], 1))
CALLER(wait_for_jobs, await(signals[0]))

// Another process ends the waits: after four parts of the time, and after one.
FRAME static void relay(void) {
  long turns = budget_us / (5L * TURN_US);
  signals[0] = eventfd(0, EFD_SEMAPHORE);
  if (fork()) {
    for (long i = 0; i < 2 * turns; i++) wait_for_jobs();
    wait(NULL);
    return;
  }
  for (long i = 0; i < turns; i++) {
    usleep(4 * TURN_US);
    after_long_job();
    usleep(TURN_US);
    after_short_job();
  }
}

CALLER(usual_request, work(200))
CALLER(slow_request, work(2L * TURN_US))

FRAME static void pause_between(long us) {
  usleep(us);
  STAY();
}

// Three requests work for long, and one wait is long.
FRAME static void requests(void) {
  for (int i = 0; i < 4; i++) start(pool_worker);
  for (int i = 1; i < 1000; i++) {
    (i % 300 ? usual_request : slow_request)();
    pause_between(i == 500 ? 4 * TURN_US : 300);
  }
}

CALLER(back_off, usleep(TURN_US))
CALLER(load_user, back_off())
CALLER(load_orders, (back_off(), back_off()))

FRAME static void *client(void *unused) {
  for (;; load_orders()) load_user();
  return unused;
}

FRAME static void wrapper(void) {
  for (int i = 0; i < 4; i++) start(client);
  usleep(budget_us);
}

CALLER(await_quick, await(signals[1]))
CALLER(await_slow, await(signals[1]))

FRAME static void *echo(void *unused) {
  for (eventfd_t us; !eventfd_read(signals[0], &us); eventfd_write(signals[1], 1))
    for (long end = now_us() + (long)us; now_us() < end;) continue;
  return unused;
}

// Some ten thousand waits a second.
FRAME static void rally(void) {
  long quick_us = 0, slow_us = 0, count = 0;
  for (int i = 0; i < 2; i++) signals[i] = eventfd(0, 0);
  start(echo);
  for (long end = now_us() + budget_us; now_us() < end; count++) {
    bool is_slow = rand() % 2;  // NOLINT(cert-msc30-c,cert-msc50-cpp)
    long start_us = now_us() - thread_time_us();
    eventfd_write(signals[0], is_slow ? 80 : 20);
    (is_slow ? await_slow : await_quick)();
    *(is_slow ? &slow_us : &quick_us) += now_us() - thread_time_us() - start_us;
  }
  printf("await_quick %ld\nawait_slow %ld\nwaits %ld\n", quick_us, slow_us, count);
}

MAIN(MODE(reasons), MODE(relay), MODE(requests), MODE(wrapper), MODE(rally))
