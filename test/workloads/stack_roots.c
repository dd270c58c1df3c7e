// Stacks that do not start at _start: a thread's, and with -DBOOST a fiber of Boost.Context. Other
// modes spend their time all over the C library, and at the end of a long chain of calls.
#include <math.h>
#include <pthread.h>
#include <regex.h>

#include "frames.h"

FRAME static void *thread_body(void *argument) {
  outer();
  STAY();
  return argument;
}

FRAME static void thread(void) {
  pthread_t other;
  if (!pthread_create(&other, NULL, thread_body, NULL)) pthread_join(other, NULL);
}

#if defined(BOOST)
void *make_fcontext(void *stack_end, size_t size, void (*function)(void));
void *jump_fcontext(void *context, void *argument);

CALLER(fiber_body, outer())  // When it returns, the process exits.

FRAME static void fiber(void) {
  static char stack[256 * 1024];
  jump_fcontext(make_fcontext(stack + sizeof stack, sizeof stack, fiber_body), NULL);
}
#else
static void fiber(void) { abort(); }
#endif

FRAME static int compare(const void *left, const void *right) { return strcmp(left, right); }

// The C library's large frames skip pages, and perf's copy ends at one that was never touched.
FRAME static void touch_stack(void) {
  volatile char pages[64 * 1024];
  for (size_t i = sizeof pages; i; i -= 1024) pages[i - 1] = 0;
}

// printf has jump tables and a large frame, qsort calls back, and regcomp recurses.
FRAME static void library(void) {
  static char words[200][48];
  touch_stack();
  for (long end = thread_time_us() + budget_us; thread_time_us() < end;) {
    regex_t pattern;
    if (regcomp(&pattern, "^([0-9]+\\.[0-9]*|x)+ (a|b)*[[:alnum:]]{2,5}", REG_EXTENDED)) abort();
    for (int i = 0; i < 200; i++) {
      snprintf(words[i], sizeof *words, "%f %x %s", pow(1.1, i % 50), i * 7919, "text");
      char *copy = strdup(words[i]);
      sink += (long)strtod(copy, NULL) + regexec(&pattern, copy, 0, NULL, 0);
      free(copy);
    }
    qsort(words, 200, sizeof *words, compare);
    regfree(&pattern);
  }
}

// Its operand is the depth.
CALLER(long_chain, recurse((int)strtol(operands[0], NULL, 10)))

MAIN(MODE(long_chain), MODE(thread), MODE(fiber), MODE(library))
