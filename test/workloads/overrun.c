// Writes one byte past a block from each allocation function, in a child each, and prints which of
// them glibc's checks catch.
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile size_t size = 17;

static void *aligned(void) {
  void *block = NULL;
  return posix_memalign(&block, 64, size) ? NULL : block;
}

#define TRY(name, call)                                                 \
  do {                                                                  \
    int status = 0;                                                     \
    if (!fork()) {                                                      \
      volatile char *block = (call);                                    \
      block[size] ^= 0x55;                                              \
      free((void *)block);                                              \
      _exit(0);                                                         \
    }                                                                   \
    wait(&status);                                                      \
    dprintf(STDOUT_FILENO, name " %s\n", status ? "caught" : "missed"); \
  } while (0)

int main(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  TRY("malloc", malloc(size));
  TRY("calloc", calloc(1, size));
  TRY("realloc", realloc(malloc(1), size));
  TRY("reallocarray", reallocarray(NULL, 1, size));
  TRY("posix_memalign", aligned());
  TRY("aligned_alloc", aligned_alloc(64, size));
  TRY("memalign", memalign(64, size));
  TRY("valloc", valloc(size));
  // A block from the wrong allocator would be taken for a damaged one.
  free(pvalloc(size));
  return malloc_usable_size(malloc(size)) != size;
}
