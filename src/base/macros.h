// Small macros, and scope guards that release a variable when its block ends.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h>  // MIN and MAX
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
// A function of a library that dlopen has loaded, with the type that its header gives it.
#define FIND_FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))
// Makes a file of the build a part of the program, from `name` up to `name_end`.
#define EMBED_FILE(name, path)                                                       \
  __asm__(".pushsection .rodata\n.balign 8\n" #name ": .incbin \"" path "\"\n" #name \
          "_end:\n.popsection");                                                     \
  __attribute__((visibility("hidden"))) extern const char(name)[], name##_end[];
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
// In a PRINTF_LIKE function: calls one such as vsnprintf, with the arguments given here and then
// those that follow `format`.
#define CALL_WITH_FORMAT(function, ...)                           \
  ({                                                              \
    va_list values;                                               \
    va_start(values, format);                                     \
    __auto_type returned = function(__VA_ARGS__, format, values); \
    va_end(values);                                               \
    returned;                                                     \
  })
// A binary search. The condition, on the variable `index`, must hold for every index after one for
// which it holds. The result is `count` if it holds for none.
#define FIRST_INDEX_WHERE(index, count, condition)                    \
  ({                                                                  \
    size_t low_ = 0, high_ = (count);                                 \
    while (low_ < high_) {                                            \
      size_t(index) = low_ + (high_ - low_) / 2;                      \
      (void)((condition) ? (high_ = (index)) : (low_ = (index) + 1)); \
    }                                                                 \
    low_;                                                             \
  })
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

static inline void free_at(void *pointer) { free(*(void **)pointer); }

// Closes a descriptor unless it is negative, and leaves it so.
static inline void close_at(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

// Moves a descriptor out of its variable.
static inline int take_fd(int *fd) {
  int taken = *fd;
  *fd = -1;
  return taken;
}

#define AUTO_FREE __attribute__((cleanup(free_at)))
#define AUTO_CLOSE __attribute__((cleanup(close_at)))
