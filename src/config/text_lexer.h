// Cuts protobuf's text format into tokens.
#pragma once

#include "src/base/buffer.h"
#include "src/base/error.h"

enum token_kind {
  TOKEN_END,
  TOKEN_NAME,
  TOKEN_NUMBER,  // Without its sign, and not yet checked.
  TOKEN_STRING,  // Strings that follow each other are one.
  TOKEN_SYMBOL,
};

struct text_lexer {
  // The caller sets these, and zeroes the rest:
  const char *start;  // Of the text, which has a terminator at `end`.
  const char *end;
  const char *file;
  struct error *error;

  const char *at;
  // The present token. Its text is terminated, and a string's is decoded.
  enum token_kind kind;
  const char *place;
  struct buffer text;
};

// Reads the next token, or at first the first.
bool text_lexer_next(struct text_lexer *lexer);

static inline const char *text_lexer_text(const struct text_lexer *lexer) {
  return (const char *)lexer->text.data;
}
static inline bool text_lexer_is(const struct text_lexer *lexer, char symbol) {
  return lexer->kind == TOKEN_SYMBOL && *lexer->place == symbol;
}

// Sets the error, after the file, line and column of a place in the text. Returns false.
PRINTF_LIKE(3)
bool text_lexer_fail(const struct text_lexer *lexer, const char *place, const char *format, ...);
