#include "src/profiling/symbols/cpp_spelling.h"

#include "test/unit/unit.h"

static void check_spelling(const char *dwarf, const char *demangled) {
  AUTO_BUFFER struct buffer out = {0};
  cpp_spelling_append(&out, dwarf, strlen(dwarf));
  buffer_append_string(&out, "");
  assert_string_equal((char *)out.data, demangled);
}

TEST(types_are_spelled_as_the_demangler_does) {
  check_spelling("long long unsigned int", "unsigned long long");
  check_spelling("<belong int, long integer>", "<belong int, long integer>");
  check_spelling("<const long int*, const A<const char> >", "<long const*, A<char const> const>");
  check_spelling("<void (*)(const a::B&, short int)>", "<void (*)(a::B const&, short)>");
  check_spelling("<char* const>", "<char* const>");
}

TEST(an_operators_sign_is_no_bracket) {
  assert_int_equal(cpp_spelling_base_length("sort<int>"), 4);
  assert_int_equal(cpp_spelling_base_length("operator<<"), 10);
  assert_int_equal(cpp_spelling_base_length("operator< <int>"), 9);
  assert_int_equal(cpp_spelling_base_length("operator()<int>"), 10);
  assert_int_equal(cpp_spelling_base_length("operator A<int>"), 15);
  assert_int_equal(cpp_spelling_base_length("~<lambda>"), 9);
}

TEST(only_the_outermost_arguments_count) {
  assert_int_equal(cpp_spelling_count_arguments(""), 0);
  assert_int_equal(cpp_spelling_count_arguments("<>"), 0);
  assert_int_equal(cpp_spelling_count_arguments(" <A<b, c>, void(int, int)>"), 2);
}

TEST(the_class_of_a_call_operator_ends_before_the_last_one) {
  assert_int_equal(
      cpp_spelling_callable_length("f()::A::operator()<B<c> >(D::operator()()::E) const"), 6);
  assert_int_equal(cpp_spelling_callable_length("A::operator()()::B::run()"), 0);
  assert_int_equal(cpp_spelling_callable_length("main"), 0);
}
