// descends DEPTH SECONDS: spins with so many frames on its stack.
#include "frames.h"

enum { OTHER_FRAMES = 6 };  // From _start to main, the last call of recurse, and spin.

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  budget_us = 1000000 * strtol(argv[2], NULL, 10);
  recurse((int)strtol(argv[1], NULL, 10) - OTHER_FRAMES);
  STAY();
}
