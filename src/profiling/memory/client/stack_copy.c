#include "src/profiling/memory/client/stack_copy.h"

#include <dlfcn.h>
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

struct stack_layout stack_copy_find_layout(void) {
  enum { MARGIN_BYTES = 64 };
  struct stack_layout layout = {*(uintptr_t *)dlsym(RTLD_NEXT, "__libc_stack_end") + MARGIN_BYTES,
                                0};
#if defined(__x86_64__)
  // A thread's descriptor is at the top of its stack, and here its static TLS lies below that. It
  // is often larger than all the frames. glibc tells its debugger and the sanitizers both sizes.
  void (*get_tls)(size_t *, size_t *) =
      (void (*)(size_t *, size_t *))dlsym(RTLD_NEXT, "_dl_get_tls_static_info");
  const uint32_t *descriptor_bytes = dlsym(RTLD_NEXT, "_thread_db_sizeof_pthread");
  size_t both_bytes = 0, alignment;
  if (get_tls && descriptor_bytes) {
    get_tls(&both_bytes, &alignment);
    layout.below_descriptor_bytes = both_bytes - MIN(both_bytes, *descriptor_bytes + MARGIN_BYTES);
  }
#endif
  return layout;
}

struct stack_range stack_copy_plan(struct known_stack *known, struct stack_layout layout,
                                   uintptr_t sp, size_t limit_bytes) {
  uintptr_t top = (uintptr_t)pthread_self() - layout.below_descriptor_bytes;
  known->lowest = known->lowest ?: top;
  bool is_main = layout.main_top - sp < MAIN_STACK_BYTES;
  bool is_readable = is_main || (sp >= known->lowest && sp < top);
  if (is_main) top = layout.main_top;
  if (!is_readable && known->lowest - sp > limit_bytes)
    limit_bytes = MIN(limit_bytes, UNKNOWN_STACK_BYTES);
  return (struct stack_range){sp, MIN(top - sp, limit_bytes), is_readable, top - sp <= limit_bytes};
}

size_t stack_copy_take(struct known_stack *known, struct stack_range range, void *out) {
  void *start = (void *)range.start;  // NOLINT(performance-no-int-to-ptr)
  ssize_t size = (ssize_t)range.size;
  if (!range.is_readable) {
    size = process_vm_readv(gettid(), &(struct iovec){out, range.size}, 1,
                            &(struct iovec){start, range.size}, 1, 0);
    if (size > 0 && known->lowest - range.start <= (size_t)size) known->lowest = range.start;
    if (size > 0) return size;
    // A sandbox may refuse that call.
    size = (ssize_t)MIN(range.size, SMALLEST_PAGE_BYTES - range.start % SMALLEST_PAGE_BYTES);
  }
  memcpy(out, start, size);
  return size;
}
