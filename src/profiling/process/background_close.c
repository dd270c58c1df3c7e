#include "src/profiling/process/background_close.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#include "src/base/macros.h"
#include "src/base/vector.h"

enum { MAX_THREADS = 1024, STACK_BYTES = 256 * 1024 };

struct job {
  int fd;
  bool has_unread_byte;
};

// The threads outlive every caller, since nothing can end one that is stuck.
static struct {
  pthread_mutex_t mutex;
  pthread_cond_t has_work;
  VECTOR(struct job) waiting;
  size_t threads;
  size_t idle_threads;
} closer = {PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER};

static void *run(void *unused);

// A thread that is stuck must not be given a signal, so all are blocked.
static void keep_one_idle(void) {
  if (closer.idle_threads || closer.threads == MAX_THREADS) return;
  pthread_attr_t attributes;
  sigset_t all;
  sigfillset(&all);
  pthread_attr_init(&attributes);
  pthread_attr_setsigmask_np(&attributes, &all);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  closer.idle_threads = !pthread_create(&(pthread_t){0}, &attributes, run, NULL);
  closer.threads += closer.idle_threads;
  pthread_attr_destroy(&attributes);
}

static void *run(void *unused UNUSED) {
  for (pthread_mutex_lock(&closer.mutex);; closer.idle_threads++) {
    while (!closer.waiting.count) pthread_cond_wait(&closer.has_work, &closer.mutex);
    struct job job = closer.waiting.items[--closer.waiting.count];
    closer.idle_threads--;
    keep_one_idle();
    pthread_mutex_unlock(&closer.mutex);
    if (job.has_unread_byte) recv(job.fd, (char[1]){0}, 1, MSG_DONTWAIT);
    close(job.fd);
    pthread_mutex_lock(&closer.mutex);
  }
  return NULL;
}

static void hand_over(int *fd, bool has_unread_byte) {
  if (*fd < 0) return;
  struct job job = {*fd, has_unread_byte};
  pthread_mutex_lock(&closer.mutex);
  keep_one_idle();
  if (closer.idle_threads && VECTOR_PUSH(&closer.waiting, job)) take_fd(fd);
  pthread_mutex_unlock(&closer.mutex);
  pthread_cond_signal(&closer.has_work);
  close_at(fd);
}

void background_close(int *fd) { hand_over(fd, false); }

void background_close_after_peek(int *socket) { hand_over(socket, true); }
