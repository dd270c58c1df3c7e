// Functions whose symbols are easy to get wrong. Build it with -fno-toplevel-reorder.
#include "frames.h"

void exported(void);
FRAME void exported(void) { sink++; }
CALLER(unexported, spin())

void __internal_name(void);
FRAME void __internal_name(void) {
  spin();
  STAY();
}
void public_name(void) __attribute__((weak, alias("__internal_name")));

MAIN(MODE(unexported), MODE(public_name))
