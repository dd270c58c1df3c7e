// Chooses allocations as if bytes were marked by a Poisson process. One that is as large as the
// interval is always chosen, and a smaller one with probability 1 - exp(-size / interval). Each
// thread has its own. It uses no floating point, whose flags belong to the program.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sampler {
  uint64_t interval_bytes;  // At most 2^40.
  uint64_t bytes_left;      // Before the next mark.
  uint64_t random;
};

void sampler_init(struct sampler *sampler, uint64_t interval_bytes, uint64_t seed);
uint64_t sampler_random(struct sampler *sampler);
void sampler_draw(struct sampler *sampler);

static inline bool sampler_chooses(struct sampler *sampler, size_t size) {
  if (size >= sampler->interval_bytes || sampler->interval_bytes == 1) return true;
  if (size <= sampler->bytes_left) {
    sampler->bytes_left -= size;
    return false;
  }
  sampler_draw(sampler);
  return true;
}
