#include "src/profiling/memory/client/stack_copy.h"

#include <pthread.h>
#include <sys/uio.h>

#include "src/base/macros.h"

enum {
  MAIN_STACK_BYTES =
      64 * 1024 * 1024,  // The kernel keeps other mappings twice as far from its top.
  // Nothing says where a coroutine's stack ends, so each copy of one may take this much.
  UNKNOWN_STACK_BYTES = 64 * 1024,
  SMALLEST_PAGE_BYTES = 4096,
};

// glibc puts a thread's descriptor at the top of its stack.
static uintptr_t lowest_known(const struct known_stack *known) {
  return known->lowest ?: (uintptr_t)pthread_self();
}

struct stack_range stack_copy_plan(const struct known_stack *known, uintptr_t main_top,
                                   uintptr_t sp, size_t limit_bytes) {
  bool is_main = main_top - sp < MAIN_STACK_BYTES;
  uintptr_t top = is_main ? main_top : (uintptr_t)pthread_self();
  bool is_readable = is_main || (sp >= lowest_known(known) && sp < top);
  if (!is_readable && lowest_known(known) - sp > limit_bytes)
    limit_bytes = MIN(limit_bytes, UNKNOWN_STACK_BYTES);
  return (struct stack_range){sp, MIN(top - sp, limit_bytes), is_readable, top - sp <= limit_bytes};
}

size_t stack_copy_take(struct known_stack *known, struct stack_range range, void *out) {
  void *start = (void *)range.start;  // NOLINT(performance-no-int-to-ptr)
  ssize_t size = (ssize_t)range.size;
  if (!range.is_readable) {
    size = process_vm_readv(gettid(), &(struct iovec){out, range.size}, 1,
                            &(struct iovec){start, range.size}, 1, 0);
    if (size > 0 && lowest_known(known) - range.start <= (size_t)size) known->lowest = range.start;
    if (size > 0) return size;
    // A sandbox may refuse that call.
    size = (ssize_t)MIN(range.size, SMALLEST_PAGE_BYTES - range.start % SMALLEST_PAGE_BYTES);
  }
  memcpy(out, start, size);
  return size;
}
