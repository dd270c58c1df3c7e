// For LLVM's lli, which gives these functions no frame pointer.
#include <time.h>

volatile long sink;

__attribute__((noinline)) static void leaf(void) {
  for (int i = 0; i < 10000; i++) sink = sink * 31 % 1000003 + i;
  sink++;
}

__attribute__((noinline)) static void caller(void) {
  for (int i = 0; i < 100; i++) {
    leaf();
  }
  sink++;
}

int main(void) {
  for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end;) {
    caller();
  }
  return 0;
}
