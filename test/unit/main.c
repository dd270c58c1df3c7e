// The main function of every unit test program.
#include "src/base/vector.h"
#include "test/unit/unit.h"

static VECTOR(struct CMUnitTest) tests;

void unit_add(struct CMUnitTest test) {
  if (!VECTOR_PUSH(&tests, test)) abort();
}

int main(void) {
  return _cmocka_run_group_tests("tests", tests.items, tests.count, NULL, NULL) > 0;
}
