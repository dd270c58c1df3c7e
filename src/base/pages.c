#include "src/base/pages.h"

#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "src/base/macros.h"

#define LEAST_BYTES (32 * KIB)

static void prepare(const uint8_t *start, size_t bytes, int advice) {
  if (bytes < LEAST_BYTES) return;
  size_t into_page = (uintptr_t)start % getpagesize();
  int old_errno = errno;
  madvise((void *)(start - into_page), bytes + into_page, advice);
  errno = old_errno;
}

void pages_prepare_reads(const void *start, size_t bytes) {
  prepare(start, bytes, MADV_POPULATE_READ);
}

void pages_prepare_writes(void *start, size_t bytes) { prepare(start, bytes, MADV_POPULATE_WRITE); }
