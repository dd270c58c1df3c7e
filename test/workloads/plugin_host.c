// A C program that loads plug-ins, and then calls each: plugin_host [local|global|deep|lazy
// FILE]...
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  void *plugins[8];
  int count = 0;
  for (; 2 * count + 2 < argc && count < 8; count++) {
    const char *mode = argv[2 * count + 1];
    plugins[count] = dlopen(argv[2 * count + 2], (strcmp(mode, "lazy") ? RTLD_NOW : RTLD_LAZY) |
                                                     (strcmp(mode, "global") ? 0 : RTLD_GLOBAL) |
                                                     (strcmp(mode, "deep") ? 0 : RTLD_DEEPBIND));
    if (!plugins[count]) return puts(dlerror()), 1;
  }
  for (int i = 0; i < 2 * count; i++) ((void (*)(void))dlsym(plugins[i % count], "plugin_entry"))();
  return 0;
}
