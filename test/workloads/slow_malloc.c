// An allocator that holds one size back until the file "release" exists, and makes "held" first.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);

void *malloc(size_t size) {
  if (size == 77777) close(creat("held", 0600));
  while (size == 77777 && access("release", F_OK)) usleep(1000);
  return __libc_malloc(size);
}
