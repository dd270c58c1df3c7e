#include "src/profiling/memory/client/sampler.h"

#include "src/base/hash_map.h"

enum { FRACTION_BITS = 20 };

// Returns -log2(number / 2^64), in fixed point. Squaring doubles a logarithm, which gives a bit.
static uint64_t negative_log2(uint64_t number) {
  int zeros = __builtin_clzll(number | 1);
  uint64_t mantissa = (number | 1) << zeros >> 32, fraction = 0;  // From 2^31, which stands for 1.
  for (int bit = 0; bit < FRACTION_BITS; bit++) {
    mantissa = mantissa * mantissa >> 31;
    uint64_t carry = mantissa >> 32;
    fraction = fraction << 1 | carry;
    mantissa >>= carry;
  }
  return ((uint64_t)(zeros + 1) << FRACTION_BITS) - fraction;
}

uint64_t sampler_random(struct sampler *sampler) {
  return hash_mix(hash_mix(sampler->random += 0xa0761d6478bd642f));
}

void sampler_draw(struct sampler *sampler) {
  const uint64_t ln2 = 2977044472;  // Times 2^32.
  uint64_t uniform = sampler_random(sampler);
  __uint128_t distance = (__uint128_t)(negative_log2(uniform) * ln2) * sampler->interval_bytes;
  sampler->bytes_left = (uint64_t)(distance >> (32 + FRACTION_BITS));
}

void sampler_init(struct sampler *sampler, uint64_t interval_bytes, uint64_t seed) {
  sampler->interval_bytes = interval_bytes;
  sampler->random = hash_mix(seed);
  sampler_draw(sampler);
}
