#include "src/base/large_stack.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

// makecontext passes only integers to its function.
static struct {
  int (*run)(int argc, char **argv);
  int argc;
  char **argv;
} call;

static void enter(void) { exit(call.run(call.argc, call.argv)); }

int large_stack_run(int (*run)(int argc, char **argv), int argc, char **argv) {
  enum { GUARD_BYTES = 1024 * 1024 };  // As the kernel leaves below a stack of its own.
  struct rlimit limit;
  if (getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur >= LARGE_STACK_BYTES)
    return run(argc, argv);
  call = (__typeof__(call)){run, argc, argv};
  ucontext_t context;
  char *guard = mmap(NULL, GUARD_BYTES + LARGE_STACK_BYTES, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (guard != MAP_FAILED &&
      !mprotect(guard + GUARD_BYTES, LARGE_STACK_BYTES, PROT_READ | PROT_WRITE) &&
      !getcontext(&context)) {
    context.uc_stack = (stack_t){.ss_sp = guard + GUARD_BYTES, .ss_size = LARGE_STACK_BYTES};
    context.uc_link = NULL;
    makecontext(&context, enter, 0);
    setcontext(&context);
  }
  return call.run(call.argc, call.argv);
}
