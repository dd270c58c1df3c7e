// Calls functions through each kind of PLT stub. With an argument, and built without PIE, it causes
// a page fault in the stub of strlen a hundred times.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int plain(int value) { return value + 1; }
__attribute__((used)) static int (*choose_own(void))(int) { return plain; }
int own(int value) __attribute__((ifunc("choose_own")));

// A function whose address is taken has a slot already, and some linkers then use .plt.got.
static long (*volatile kept)(long);

// The kernel maps the pages around one that faults, and those of the stubs must not be among them.
#define KEEP_AWAY() __asm__ volatile(".rept 1 << 17; nop; .endr" ::: "memory")

int main(int count, char **words) {
  kept = labs;
  volatile long sum = (long)strlen(words[0]) + labs(count) + own(count);
#if !defined(__PIE__)
  char *stub = (char *)strlen, *page = stub - (uintptr_t)stub % getpagesize();
  KEEP_AWAY();
  for (int i = 0; count > 1 && i < 100; i++) {
    madvise(page, 1, MADV_DONTNEED);
    sum += (long)strlen(words[0]);
  }
  KEEP_AWAY();
#endif
  return !sum;
}
