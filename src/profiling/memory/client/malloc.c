// The C allocation functions, which pass on to the next allocator's.
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>

#include "src/profiling/memory/client/client.h"

static struct {
  void *(*malloc)(size_t size);
  void *(*calloc)(size_t count, size_t size);
  void *(*realloc)(void *block, size_t size);
  void (*free)(void *block);
  int (*posix_memalign)(void **block, size_t alignment, size_t size);
  void *(*aligned_alloc)(size_t alignment, size_t size);
  void *(*memalign)(size_t alignment, size_t size);
  void *(*valloc)(size_t size);
  void *(*pvalloc)(size_t size);
} next;

#define FIND(name) (next.name = (__typeof__(next.name))dlsym(RTLD_NEXT, #name))

void malloc_find_next(void) {
  FIND(malloc);
  FIND(calloc);
  FIND(realloc);
  FIND(free);
  FIND(posix_memalign);
  FIND(aligned_alloc);
  FIND(memalign);
  FIND(valloc);
  FIND(pvalloc);
}

// The counting is in a function of its own, so that the idle path is a test and a jump.
#define ALLOCATOR(name, parameters, arguments, bytes)                         \
  static __attribute__((noinline)) void *counted_##name parameters {          \
    if (!client_is_ready()) return NULL;                                      \
    uint32_t generation = client_begin();                                     \
    return client_count(generation, next.name arguments, bytes);              \
  }                                                                           \
  EXPORTED void *name parameters {                                            \
    return client_is_idle() ? next.name arguments : counted_##name arguments; \
  }

ALLOCATOR(malloc, (size_t size), (size), size)
ALLOCATOR(calloc, (size_t count, size_t size), (count, size), (count * size))
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)
ALLOCATOR(pvalloc, (size_t size), (size), size)

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
  if (!client_is_ready()) return ENOMEM;
  uint32_t generation = client_begin();
  int failure = next.posix_memalign(block, alignment, size);
  if (!failure) client_count(generation, *block, size);
  return failure;
}

// It counts as a free and an allocation. If it fails, the old block lives on.
static __attribute__((noinline)) void *counted_realloc(void *old, size_t size) {
  if (!client_is_ready()) return NULL;
  uint32_t generation = client_begin();
  uint64_t sequence = client_may_have(old) ? client_withdraw(generation, old, false) : 0;
  void *block = next.realloc(old, size);
  if (sequence) client_settle(generation, old, sequence, block || !size);
  return client_count(generation, block, size);
}

EXPORTED void *realloc(void *old, size_t size) {
  return client_is_idle() ? next.realloc(old, size) : counted_realloc(old, size);
}

// A program that defines realloc expects this to call its own.
EXPORTED void *reallocarray(void *old, size_t count, size_t size) {
  void *(*volatile programs_realloc)(void *, size_t) = realloc;
  size_t bytes;
  if (!__builtin_mul_overflow(count, size, &bytes)) return programs_realloc(old, bytes);
  errno = ENOMEM;
  return NULL;
}

static __attribute__((noinline)) void counted_free(void *block) {
  if (!block || !client_is_ready()) return;
  client_note_free(block);
  next.free(block);
}

EXPORTED void free(void *block) {
  if (client_is_idle()) {
    next.free(block);
  } else {
    counted_free(block);
  }
}
