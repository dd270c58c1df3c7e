// The C allocation functions, which pass on to the next allocator's.
#include <malloc.h>

#include "src/profiling/memory/client/client.h"
#include "src/profiling/memory/client/loaded_file.h"

#define FUNCTIONS(X) \
  X(malloc)          \
  X(calloc) X(realloc) X(free) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)

#define AS_FIELD(name) __typeof__(name) *name;  // NOLINT(bugprone-macro-parentheses)
static struct { FUNCTIONS(AS_FIELD) } next;

static struct loaded_file next_file;

#define FIND(name) (void)NEXT(name);
void malloc_find_next(void) { FUNCTIONS(FIND) }

bool malloc_is_next_at(const void *address) { return loaded_file_contains(&next_file, address); }

enum heap_first_malloc malloc_find_first(void) {
  struct loaded_file file = {0};
  if (!loaded_file_find_exporter("malloc", &file) || loaded_file_contains(&file, &next))
    return HEAP_MALLOC_IS_OURS;
  if (attachment.loader && file.rank > 1) return HEAP_MALLOC_IS_OURS;
  return file.rank == 1 ? HEAP_MALLOC_IN_PROGRAM : HEAP_MALLOC_IN_LIBRARY;
}

// The counting is in a function of its own, so that the idle path is a test and a jump.
#define ALLOCATOR(name, parameters, arguments, bytes)                         \
  static __attribute__((noinline)) void *counted_##name parameters {          \
    client_make_ready();                                                      \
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
  if (client_is_idle()) return next.posix_memalign(block, alignment, size);
  client_make_ready();
  uint32_t generation = client_begin();
  int failure = next.posix_memalign(block, alignment, size);
  if (!failure) client_count(generation, *block, size);
  return failure;
}

// It counts as a free and an allocation. If it fails, the old block lives on.
static inline __attribute__((always_inline)) void *count_realloc_by(__typeof__(realloc) *function,
                                                                    void *old, size_t size) {
  uint32_t generation = client_begin();
  uint64_t ticket = client_may_be_sampled(old) ? client_remove_block(generation, old, false) : 0;
  void *block = function(old, size);
  if (ticket) client_finish_realloc(generation, old, ticket, block || !size);
  return client_count(generation, block, size);
}

static __attribute__((noinline)) void *counted_realloc(void *old, size_t size) {
  client_make_ready();
  return count_realloc_by(next.realloc, old, size);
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
  if (!block) return;
  client_make_ready();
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

// A plug-in that is loaded with RTLD_DEEPBIND looks in its own libraries first, and so does dlsym
// with a library's handle. Neither would find us. So the next allocator's symbols are pointed at
// our functions, under names that a program's own malloc cannot take over.
FUNCTIONS(DEFINE_OWN)

// Where the next allocator is not libc's, it may still get its blocks there, and such a plug-in
// frees them there.
static struct {
  void (*free)(void *block);
  void *(*realloc)(void *block, size_t size);
} libc;

static void free_in_libc(void *block) {
  client_make_ready();
  if (!client_is_idle() && block) client_note_free(block);
  libc.free(block);
}

static void *realloc_in_libc(void *old, size_t size) {
  client_make_ready();
  bool may_have = !client_is_idle() && client_may_be_sampled(old);
  return may_have ? count_realloc_by(libc.realloc, old, size) : libc.realloc(old, size);
}

// Does nothing unless a file exports the function at that address.
bool malloc_redirect(const char *name, const void *function, const void *wrapper) {
  struct loaded_file file = {0};
  return !loaded_file_find_holder(function, &file) ||
         loaded_file_find_function(&file, name) != function ||
         loaded_file_replace_export(&file, loaded_file_find_export(&file, name), wrapper);
}

bool malloc_wrap_next(void) {
  bool is_whole = true;
  struct loaded_file file = {0};
  loaded_file_find_holder((void *)next.malloc, &next_file);
  if (loaded_file_find_exporter("gnu_get_libc_version", &file)) {
    libc.free = (__typeof__(libc.free))loaded_file_find_function(&file, "free");
    libc.realloc = (__typeof__(libc.realloc))loaded_file_find_function(&file, "realloc");
  }
#define REDIRECT(name) is_whole &= malloc_redirect(#name, (void *)next.name, own_##name);
  FUNCTIONS(REDIRECT)
  if (libc.free != next.free)
    is_whole &= malloc_redirect("free", (void *)libc.free, (void *)free_in_libc);
  if (libc.realloc != next.realloc)
    is_whole &= malloc_redirect("realloc", (void *)libc.realloc, (void *)realloc_in_libc);
  return is_whole;
}
