// A library to preload into tperf. In a helper process, a call of the function that FAULTY_CALL
// names ends the process. With FAULT_HANGS, it waits for ever.
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *next(const char *name) {
  if (!strcmp(program_invocation_name, "tperf-helper") &&
      strstr(getenv("FAULTY_CALL") ?: "", name)) {
    while (getenv("FAULT_HANGS")) pause();
    _exit(1);
  }
  return dlsym(RTLD_NEXT, name);
}

typedef long any_call(long, long, long, long, long, long);

#define WRAP(name)                                                      \
  any_call wrapped_##name __asm__(#name);                               \
  long wrapped_##name(long a, long b, long c, long d, long e, long f) { \
    return ((any_call *)next(#name))(a, b, c, d, e, f);                 \
  }

WRAP(dwarf_get_units)
WRAP(dwarf_next_cfi)
WRAP(libdeflate_zlib_decompress)
WRAP(futimens)
WRAP(ftruncate)
