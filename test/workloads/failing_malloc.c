// A preload library that fails one allocation: the one at which the number in the file
// $FAILING_MALLOC, which each allocation counts down, reaches zero.
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static atomic_long *countdown;

__attribute__((constructor)) static void attach(void) {
  const char *path = getenv("FAILING_MALLOC");
  int fd = path ? open(path, O_RDWR) : -1;
  if (fd < 0) return;
  countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  unsetenv("FAILING_MALLOC");
}

static int fails(void) {
  if (!countdown || --*countdown) return 0;
  errno = ENOMEM;
  return 1;
}

void *malloc(size_t size) { return fails() ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return fails() ? NULL : __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return fails() ? NULL : __libc_realloc(block, size); }
