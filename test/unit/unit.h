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

#define TEST(name) static void name(void **state UNUSED)
#define CASE cmocka_unit_test

#define RUN_TESTS(...)                                    \
  int main(void) {                                        \
    const struct CMUnitTest tests[] = {__VA_ARGS__};      \
    return cmocka_run_group_tests(tests, NULL, NULL) > 0; \
  }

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
