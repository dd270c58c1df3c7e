#include "src/profiling/symbols/demangle.h"

#include "test/unit/unit.h"

TEST(cpp_and_rust_names_are_readable_and_others_stay) {
  AUTO_BUFFER struct buffer scratch = {0};
  assert_string_equal(demangle("_ZN1a1bIiEEvT_", &scratch), "a::b<int>(int)");
  assert_string_equal(demangle("_ZN4core3fmt5write17h0123456789abcdefE", &scratch),
                      "core::fmt::write");
  assert_string_equal(demangle("_RNvCs1234_4shop4sort", &scratch), "shop::sort");
  assert_string_equal(demangle("_Znwm@plt", &scratch), "operator new(unsigned long)@plt");
  assert_string_equal(demangle("_Zbroken", &scratch), "_Zbroken");
  assert_string_equal(demangle("main", &scratch), "main");
}
