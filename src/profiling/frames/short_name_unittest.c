#include "src/profiling/frames/short_name.h"

#include "src/base/text.h"
#include "test/unit/unit.h"

TEST(each_kind_of_name) {
  static const char *const cases[][2] = {
      {"std::_Rb_tree<int, std::pair<int const, int> >::_M_lower_bound(int const&) const",
       "std::_Rb_tree<…>::_M_lower_bound"},
      {"std::vector<std::__cxx11::basic_string<char> > dedupe<int>(std::vector<int> const&)",
       "dedupe<…>"},
      {"(anonymous namespace)::Parser::run()  a b.cc:7", "Parser::run  a b.cc:7"},
      {"main::{lambda(int, char*)#2}::operator()(int, char*) const",
       "main::{lambda#2}::operator()"},
      {"work(int)::{lambda()#1}::operator()() const", "work::{lambda#1}::operator()"},
      {"bool std::operator< <char>(A<char> const&, B const&)", "std::operator< <…>"},
      {"std::ostream::operator<<(int)", "std::ostream::operator<<"},
      {"Ptr<T>::operator->() const", "Ptr<…>::operator->"},
      {"operator new(unsigned long)", "operator new"},
      {"Flag::operator bool() const", "Flag::operator bool"},
      {"name[abi:cxx11](void (*)(int))", "name"},
      {"<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop", "<Vec<…> as Drop>::drop"},
      {"core::ptr::drop_in_place<fn(u8) -> u8>::h0123456789abcdef", "core::ptr::drop_in_place<…>"},
      {"shop::main::{{closure}}", "shop::main::{{closure}}"},
      {"Parser.parse.<locals>.<lambda>", "Parser.parse.<locals>.<lambda>"},
      {"block (2 levels) in Shop::Cart.open", "block (2 levels) in Shop::Cart.open"},
      {"block in <top (required)>", "block in <top (required)>"},
      {"Shop::Cart#<<", "Shop::Cart#<<"},
      {"(anonymous)", "(anonymous)"},
      {"main.(*Server).Serve", "main.(*Server).Serve"},
      {"[unwind failed: no mapping]", "[unwind failed: no mapping]"}};
  AUTO_BUFFER struct buffer out = {0};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_string_equal(short_name(cases[i][0], NAME_SHORT, &out), cases[i][1]);
}

TEST(each_detail) {
  static const char *const expected[] = {"A::f", "A<…>::f", "A<…>::f(B<…>&) const",
                                         "A<C<…>>::f(B<int>&) const"};
  AUTO_BUFFER struct buffer out = {0};
  for (enum name_detail detail = NAME_BASE; detail <= NAME_ARGUMENTS; detail++)
    assert_string_equal(short_name("void A<C<int> >::f(B<int>&) const", detail, &out),
                        expected[detail]);
}

TEST(any_name_gives_text_that_fits) {
  static const char *const parts[] = {"<",        ">", "(", ")", "::", " ",      "  ",
                                      "operator", "-", "a", "é", "{",  " const", "["};
  AUTO_BUFFER struct buffer name = {0}, out = {0};
  uint64_t seed = 1;
  for (int i = 0; i < 20000; i++) {
    buffer_clear(&name);
    for (uint32_t count = 1 + random_below(&seed, 30); count--;) {
      const char *part = parts[random_below(&seed, COUNT_OF(parts))];
      buffer_append(&name, part, strlen(part));
    }
    buffer_append(&name, "", 1);
    AUTO_FREE char *text =
        text_from_bytes(short_name_for_terminal((char *)name.data, i % 4, 20, &out));
    assert_in_range(out.size, 0, 20);
    assert_string_equal(text, (char *)out.data);
  }
}
