// To link into a program: a malloc of its own that only passes calls on, as a tracer's does.
#include <dlfcn.h>
#include <stdlib.h>

void *malloc(size_t size) {
  static void *(*next)(size_t);
  if (!next) next = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
  return next(size);
}
