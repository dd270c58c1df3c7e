// What every unit test includes.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// It needs those first.
#include <cmocka.h>

#include "src/base/hash_map.h"
#include "src/base/macros.h"

// Defines a test. The program runs all that it defines, so none can be left out of a list.
#define TEST(name)                                            \
  static void name(void **state);                             \
  __attribute__((constructor)) static void add_##name(void) { \
    unit_add((struct CMUnitTest)cmocka_unit_test(name));      \
  }                                                           \
  static void name(void **state UNUSED)

void unit_add(struct CMUnitTest test);

// As cmocka's own, but the analyzer can see that a failure does not return.
#define assert_present(pointer) \
  do {                          \
    assert_non_null(pointer);   \
    if (!(pointer)) abort();    \
  } while (0)

#define assert_contains(text, part)                                   \
  do {                                                                \
    if (!strstr(text, part)) fail_msg("'%s' lacks '%s'", text, part); \
  } while (0)

// The same series for the same seed.
static inline uint32_t random_below(uint64_t *seed, uint32_t limit) {
  *seed = *seed * 6364136223846793005 + 1442695040888963407;
  return (uint32_t)((*seed >> 32) * limit >> 32);
}
