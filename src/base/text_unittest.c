#include "src/base/text.h"

#include "test/unit/unit.h"

TEST(bytes_that_are_not_utf8_are_escaped) {
  AUTO_FREE char *text =
      text_from_bytes("\xe2\x82\xac \xff \xc0\x80 \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82");
  assert_string_equal(
      text, "\xe2\x82\xac \\xff \\xc0\\x80 \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 \\xe2\\x82");
}

TEST(a_terminal_gets_no_control_characters) {
  AUTO_FREE char *text = text_for_terminal("a\033[0m\n\x7f\xc2\x9b\xc2\xa9");
  assert_string_equal(text, "a\\x1b[0m\\x0a\\x7f\\xc2\\x9b\xc2\xa9");
}

TEST(a_number_that_is_no_character_is_replaced) {
  AUTO_BUFFER struct buffer text = {0};
  const uint32_t numbers[] = {'a', 0x1f600, 0, 0xd800, 0x110000};
  for (size_t i = 0; i < COUNT_OF(numbers); i++) text_append_character(&text, numbers[i]);
  assert_true(buffer_append_string(&text, ""));
  assert_string_equal((char *)text.data, "a\U0001f600\ufffd\ufffd\ufffd");
}

TEST(a_number_is_the_whole_text) {
  uint64_t number;
  assert_true(text_to_number("18446744073709551615\n", &number) && number == UINT64_MAX);
  const char *bad[] = {"", "-1", " 1", "1x", "18446744073709551616"};
  for (size_t i = 0; i < COUNT_OF(bad); i++) assert_false(text_to_number(bad[i], &number));
}
