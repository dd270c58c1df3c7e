// As a program, it loads the plug-in that its argument names with RTLD_DEEPBIND. As that plug-in,
// it frees and grows the program's blocks, and keeps one of its own.
#include <dlfcn.h>

#include "frames.h"

static void *volatile blocks[4];

void plugin_entry(void *to_free, void *to_grow);
void plugin_entry(void *to_free, void *to_grow) {
  free(to_free);
  free(realloc(to_grow, 200000));
  blocks[0] = calloc(1, 3000);
}

CALLER(hands_over, (blocks[1] = malloc(1000), blocks[2] = malloc(2000), blocks[3] = malloc(4000)))

int main(int argc, char **argv) {
  void *plugin = dlopen(argv[argc - 1], RTLD_NOW | RTLD_DEEPBIND);
  if (!plugin) return 1;
  hands_over();
  ((__typeof__(plugin_entry) *)dlsym(plugin, "plugin_entry"))(blocks[1], blocks[2]);
  // As Python's ctypes does it.
  ((__typeof__(free) *)dlsym(dlopen("libc.so.6", RTLD_NOW), "free"))(blocks[3]);
  (void)operands;
}
