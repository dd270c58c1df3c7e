#include "src/profiling/memory/client/stack_copy.h"

#include <errno.h>
#include <pthread.h>
#include <sys/uio.h>

#include "src/base/macros.h"
#include "src/profiling/memory/client/loaded_file.h"
#include "src/profiling/memory/client/sandbox.h"

enum {
  // The kernel keeps other mappings at least twice this far from the top of the main stack.
  MAX_MAIN_STACK_BYTES = 64 * 1024 * 1024,
  // Nothing says where a coroutine's stack ends, so each copy of one may take this much.
  OTHER_STACK_BYTES = 64 * 1024,
  MARGIN_BYTES = 64,  // The outermost frame may reach a little above where we take the top to be.
};

// How to find a thread's own stack in this process. pthread_getattr_np would deadlock in the
// allocations that it makes, so we read the thread's descriptor, to which its pthread_t points.
static struct {
  uintptr_t main_descriptor;
  uintptr_t main_top;
  size_t main_bytes;
  size_t bounds_word;  // Where a descriptor has its stack's address and size. Zero if unknown.
  size_t below_descriptor_bytes;  // From the top of a thread's frames to its descriptor.
  size_t page_bytes;
} layout;

// glibc gives the main thread a stack that starts at zero and reaches to __libc_stack_end.
static size_t find_bounds_word(const uintptr_t *descriptor, size_t bytes, uintptr_t stack_end) {
  for (size_t word = 1; word + 1 < bytes / sizeof *descriptor; word++) {
    if (!descriptor[word] && descriptor[word + 1] == stack_end) return word;
  }
  return 0;
}

void stack_copy_find_layout(uintptr_t main_descriptor) {
  uintptr_t stack_end = *(uintptr_t *)loaded_file_find_next("__libc_stack_end");
  struct rlimit limit = {0};
  getrlimit(RLIMIT_STACK, &limit);
  layout.main_descriptor = main_descriptor;
  layout.main_top = stack_end + MARGIN_BYTES;
  layout.main_bytes = MIN(limit.rlim_cur, MAX_MAIN_STACK_BYTES);
  layout.page_bytes = getpagesize();
  // glibc exports this size for debuggers, and the next function for the sanitizers.
  const uint32_t *descriptor_bytes = loaded_file_find_next("_thread_db_sizeof_pthread");
  if (!descriptor_bytes || !main_descriptor) return;
  layout.bounds_word = find_bounds_word(at(layout.main_descriptor), *descriptor_bytes, stack_end);
#if defined(__x86_64__)
  // A thread's descriptor is at the top of its stack, and here its static TLS lies below that. It
  // is often larger than all the frames.
  void (*get_tls)(size_t *, size_t *) =
      (void (*)(size_t *, size_t *))loaded_file_find_next("_dl_get_tls_static_info");
  size_t both_bytes = 0, alignment;
  if (get_tls) get_tls(&both_bytes, &alignment);
  layout.below_descriptor_bytes = both_bytes - MIN(both_bytes, *descriptor_bytes + MARGIN_BYTES);
#endif
}

// Returns the top of the thread's own stack, or zero if it is running on another.
static uintptr_t find_own_top(uintptr_t sp) {
  uintptr_t descriptor = (uintptr_t)pthread_self();
  if (descriptor == layout.main_descriptor)
    return layout.main_top - sp < layout.main_bytes ? layout.main_top : 0;
  if (!layout.bounds_word) return 0;
  const uintptr_t *bounds = (const uintptr_t *)at(descriptor) + layout.bounds_word;
  uintptr_t top = descriptor - layout.below_descriptor_bytes;
  return bounds[0] <= sp && sp < top && top - bounds[0] <= bounds[1] ? top : 0;
}

struct stack_range stack_copy_plan(uintptr_t sp, size_t limit_bytes) {
  uintptr_t top = find_own_top(sp);
  if (!top) return (struct stack_range){sp, .size = MIN(limit_bytes, OTHER_STACK_BYTES)};
  return (struct stack_range){sp, MIN(top - sp, limit_bytes), .is_own = true,
                              .reaches_top = top - sp <= limit_bytes};
}

// The cheapest way to have the kernel try eight bytes for us: it reads the signal set, and only
// then rejects the invalid operation.
bool stack_copy_is_readable(uintptr_t address) {
  return syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) != -1 || errno != EFAULT;
}

// A program may keep coroutines' stacks in a local array, with guard pages between them. The page
// that we run on and the page of the outermost frame need no test, and most stacks have no other.
static bool has_guard_page(struct stack_range range, size_t page_bytes) {
  uintptr_t first = (range.start & -page_bytes) + page_bytes;
  uintptr_t last = ((range.start + range.size - 1) & -page_bytes) - range.reaches_top * page_bytes;
  for (uintptr_t page = first; page <= last; page += 2 * page_bytes) {
    // A word across a boundary tests two pages.
    if (!stack_copy_is_readable(page < last ? page + page_bytes - 4 : page)) return true;
  }
  return false;
}

// No frame has saved anything in a guard page, so zeros stand in for it.
static void copy_around_guard_pages(struct stack_range range, size_t page_bytes, uint8_t *out) {
  for (size_t done = 0, bytes; done < range.size; done += bytes) {
    uintptr_t address = range.start + done;
    bytes = MIN(range.size - done, page_bytes - address % page_bytes);
    if (stack_copy_is_readable(address & -page_bytes)) {
      memcpy(out + done, at(address), bytes);
    } else {
      memset(out + done, 0, bytes);
    }
  }
}

ssize_t stack_copy_by_kernel(pid_t *tid, uintptr_t address, void *out, size_t bytes) {
  if (sandbox_forbids(FOR_OTHER_MEMORY)) return -1;
  *tid = *tid ?: (pid_t)syscall(SYS_gettid);
  return process_vm_readv(*tid, &(struct iovec){out, bytes}, 1, &(struct iovec){at(address), bytes},
                          1, 0);
}

// Another thread may unmap what lies above this stack at any moment, so the kernel does the copy.
static size_t copy_other_stack(struct stack_range range, size_t page_bytes, void *out) {
  ssize_t copied = stack_copy_by_kernel(&(pid_t){0}, range.start, out, range.size);
  if (copied > 0) return copied;
  // A sandbox may refuse that call. The page that we run on is still safe.
  size_t bytes = MIN(range.size, page_bytes - range.start % page_bytes);
  memcpy(out, at(range.start), bytes);
  return bytes;
}

size_t stack_copy_take(struct stack_range range, void *out) {
  if (!range.is_own) return copy_other_stack(range, layout.page_bytes, out);
  if (has_guard_page(range, layout.page_bytes)) {
    copy_around_guard_pages(range, layout.page_bytes, out);
  } else {
    memcpy(out, at(range.start), range.size);
  }
  return range.size;
}
