// A counted reference to memory of a source of samples, which a job may point into in place of a
// copy. Only the loop thread may touch one.
#pragma once

#include <stdint.h>

struct loan {
  uint32_t references;
  void (*on_returned)(struct loan *loan);
};

static inline void loan_release(struct loan *loan) {
  if (!--loan->references) loan->on_returned(loan);
}
