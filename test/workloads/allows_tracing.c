// A library to preload. Under Yama, it lets any process of the same user trace this one and its
// forks.
#include <pthread.h>
#include <sys/prctl.h>

static void allow(void) { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }

__attribute__((constructor)) static void allow_from_now_on(void) {
  allow();
  pthread_atfork(NULL, NULL, allow);
}
