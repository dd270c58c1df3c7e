// Uses every kind of new and delete, and prints how often its own replacements were called.
// REPLACES is 0 for none, 1 for the plain forms, which the others must reach, and 2 for arrays too.
// NAME tells copies apart. It is a program, a library, or a plug-in for plugin_host.c.
#include <cstdio>
#include <cstdlib>
#include <new>

#define QUOTE(word) #word
#define TEXT(word) QUOTE(word)

static int news, deletes;
static void *volatile block;

#if REPLACES
// The offset makes it fatal to give a block to the wrong delete.
static void *take(size_t size) {
  news++;
  return static_cast<char *>(malloc(size + 16)) + 16;
}

static void give_back(void *old) {
  deletes++;
  if (old) free(static_cast<char *>(old) - 16);
}

void *operator new(size_t size) { return take(size); }
void operator delete(void *old) noexcept { give_back(old); }
#endif
#if REPLACES == 2
void *operator new[](size_t size) { return take(size + 1); }
void operator delete[](void *old) noexcept { give_back(old); }
#endif

extern "C" void plugin_entry() {
  operator delete(block = operator new(8));
  operator delete(block = operator new(8), 8);
  operator delete[](block = operator new[](8));
  operator delete[](block = operator new[](8), 8);
  operator delete(block = operator new(8, std::nothrow), std::nothrow);
  operator delete[](block = operator new[](8, std::nothrow), std::nothrow);
  operator delete (block = operator new (64, std::align_val_t{64}), std::align_val_t{64});
  printf(TEXT(NAME) ": %d new, %d delete\n", news, deletes);
  fflush(stdout);
}

int main() { plugin_entry(); }
