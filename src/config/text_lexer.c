#include "src/config/text_lexer.h"

#include <ctype.h>
#include <stdio.h>
#include <unistr.h>

#include "src/base/text.h"

#define NO_BREAK_SPACE "\xc2\xa0"  // Common in text that was copied from a web page.

bool text_lexer_fail(const struct text_lexer *lexer, const char *place, const char *format, ...) {
  size_t line = 1, column = 1;
  for (const char *at = lexer->start; at < place; at++) {
    bool ends_line = *at == '\n' || (*at == '\r' && at[1] != '\n');
    line += ends_line;
    column = ends_line
                 ? 1
                 : column + ((*at & 0xc0) != 0x80 && !text_starts_with(at, TEXT_BYTE_ORDER_MARK));
  }
  char message[400];
  CALL_WITH_FORMAT(vsnprintf, message, sizeof message);
  return error_set(lexer->error, "%s:%zu:%zu: %s", lexer->file, line, column, message);
}

static void skip_space(struct text_lexer *lexer) {
  for (const char *before = NULL; before != lexer->at;) {
    before = lexer->at;
    lexer->at += strspn(lexer->at, " \t\r\n\v\f");
    if (*lexer->at == '#') lexer->at += strcspn(lexer->at, "\r\n");
    if (text_starts_with(lexer->at, TEXT_BYTE_ORDER_MARK))
      lexer->at += strlen(TEXT_BYTE_ORDER_MARK);
    if (text_starts_with(lexer->at, NO_BREAK_SPACE)) lexer->at += strlen(NO_BREAK_SPACE);
  }
}

// Reads up to `most` digits. False if there are fewer than `least`.
static bool take_digits(struct text_lexer *lexer, int base, size_t least, size_t most,
                        uint32_t *value) {
  char digits[9] = "";
  size_t count = 0;
  for (; count < most &&
         (base == 16 ? isxdigit((unsigned char)*lexer->at) : (*lexer->at & ~7) == '0');
       count++)
    digits[count] = *lexer->at++;
  *value = strtoul(digits, NULL, base);
  return count >= least;
}

static bool take_code_point(struct text_lexer *lexer, size_t digits) {
  uint32_t point, low;
  if (!take_digits(lexer, 16, digits, digits, &point)) return false;
  if (point >> 10 == 0xd800 >> 10 && text_starts_with(lexer->at, "\\u")) {
    lexer->at += 2;
    if (!take_digits(lexer, 16, 4, 4, &low) || low >> 10 != 0xdc00 >> 10) return false;
    point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
  }
  uint8_t bytes[4];
  int size = u8_uctomb(bytes, point, sizeof bytes);  // This refuses a lone surrogate too.
  if (size > 0) buffer_append(&lexer->text, bytes, size);
  return size > 0;
}

static bool take_escape(struct text_lexer *lexer) {
  static const char letters[] = "abfnrtv?\\'\"", bytes[] = "\a\b\f\n\r\t\v?\\'\"";
  char letter = *lexer->at;
  const char *simple = letter ? strchr(letters, letter) : NULL;
  uint32_t value = simple ? bytes[simple - letters] : 0;
  lexer->at += letter && !isdigit((unsigned char)letter);
  if (letter == 'u' || letter == 'U') return take_code_point(lexer, letter == 'u' ? 4 : 8);
  bool is_valid =
      simple || (tolower((unsigned char)letter) == 'x'
                     ? take_digits(lexer, 16, 1, 2, &value)
                     : isdigit((unsigned char)letter) && take_digits(lexer, 8, 1, 3, &value));
  buffer_append(&lexer->text, &(uint8_t){value}, 1);
  return is_valid && value <= UINT8_MAX;
}

static bool take_string(struct text_lexer *lexer) {
  for (const char *open = lexer->at++; *lexer->at != *open;) {
    const char *at = lexer->at++;
    if (!*at || *at == '\n' || *at == '\r')
      return text_lexer_fail(lexer, open, "this string does not end on its line; close it with %c",
                             *open);
    if (*at != '\\') {
      buffer_append(&lexer->text, at, 1);
    } else if (!take_escape(lexer)) {
      return text_lexer_fail(lexer, at, "this escape is not valid; write a backslash as \\\\");
    }
  }
  lexer->at++;
  return true;
}

static bool take_word(struct text_lexer *lexer) {
  const char *at = lexer->at;
  bool is_number = isdigit((unsigned char)*at) || (*at == '.' && isdigit((unsigned char)at[1]));
  while (isalnum((unsigned char)*at) || *at == '_' ||
         (is_number &&
          (*at == '.' || ((*at == '-' || *at == '+') && tolower((unsigned char)at[-1]) == 'e')))) {
    at++;
  }
  lexer->kind = is_number ? TOKEN_NUMBER : at > lexer->at ? TOKEN_NAME : TOKEN_SYMBOL;
  if (lexer->kind == TOKEN_SYMBOL && !isgraph((unsigned char)*at++)) {
    return text_lexer_fail(
        lexer, lexer->at, "the byte 0x%02x cannot stand here; %s", (unsigned char)*lexer->at,
        *lexer->at & 0x80 ? "use plain quotes, and only ASCII outside strings and comments"
                          : "if this config is binary, leave out --txt");
  }
  buffer_append(&lexer->text, lexer->at, at - lexer->at);
  lexer->at = at;
  return true;
}

bool text_lexer_next(struct text_lexer *lexer) {
  if (!lexer->at) lexer->at = lexer->start;
  skip_space(lexer);
  buffer_clear(&lexer->text);
  lexer->place = lexer->at;
  lexer->kind = TOKEN_END;
  for (; *lexer->at == '"' || *lexer->at == '\''; skip_space(lexer)) {
    lexer->kind = TOKEN_STRING;
    if (!take_string(lexer)) return false;
  }
  if (lexer->kind == TOKEN_END && lexer->at < lexer->end && !take_word(lexer)) return false;
  if (!buffer_append(&lexer->text, "", 1) || lexer->text.failed)
    return error_out_of_memory(lexer->error);
  lexer->text.size--;
  return true;
}
