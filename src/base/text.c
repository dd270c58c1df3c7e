#include "src/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/base/macros.h"

enum { ESCAPE_BYTES = 4 };

static size_t escape(char *out, unsigned char byte) {
  return (size_t)snprintf(out, ESCAPE_BYTES + 1, "\\x%02x", byte);
}

static bool is_ascii(const char *bytes) {
  while (*bytes && isascii(*bytes)) bytes++;
  return !*bytes;
}

char *text_from_bytes(const char *bytes) {
  if (is_ascii(bytes)) return strdup(bytes);
  iconv_t validator = iconv_open("UTF-8", "UTF-8");
  if ((intptr_t)validator == -1) return NULL;
  size_t left = strlen(bytes), room = left * ESCAPE_BYTES;
  char *text = calloc(room + 1, 1), *out = text, *in = (char *)bytes;
  while (text && iconv(validator, &in, &left, &out, &room) == (size_t)-1) {
    out += escape(out, *in++);
    left--;
    room -= ESCAPE_BYTES;
  }
  iconv_close(validator);
  return text;
}

// Characters that a terminal obeys, that reorder the text around them, or that show as nothing:
// Unicode's categories Cc, Cf, Zl and Zp, and the rest of its Default_Ignorable_Code_Point but for
// the variation selectors, which belong to the character before them.
static bool is_hidden(uint32_t character) {
  static const struct {
    uint32_t first, last;
  } ranges[] = {{0, 0x1f},          {0x7f, 0x9f},       {0xad, 0xad},       {0x34f, 0x34f},
                {0x600, 0x605},     {0x61c, 0x61c},     {0x6dd, 0x6dd},     {0x70f, 0x70f},
                {0x890, 0x891},     {0x8e2, 0x8e2},     {0x115f, 0x1160},   {0x17b4, 0x17b5},
                {0x180e, 0x180e},   {0x200b, 0x200f},   {0x2028, 0x202e},   {0x2060, 0x206f},
                {0x3164, 0x3164},   {0xfeff, 0xfeff},   {0xffa0, 0xffa0},   {0xfff0, 0xfffb},
                {0x110bd, 0x110bd}, {0x110cd, 0x110cd}, {0x13430, 0x1343f}, {0x1bca0, 0x1bca3},
                {0x1d173, 0x1d17a}, {0xe0000, 0xe00ff}, {0xe01f0, 0xe0fff}};
  for (size_t i = 0; i < COUNT_OF(ranges) && character >= ranges[i].first; i++) {
    if (character <= ranges[i].last) return true;
  }
  return false;
}

// Reads one character of valid UTF-8, and returns its length.
static size_t decode(const unsigned char *in, uint32_t *character) {
  size_t length = 1;
  while ((in[length] & 0xc0) == 0x80) length++;
  *character = length == 1 ? in[0] : in[0] & 0x7f >> length;
  for (size_t i = 1; i < length; i++) *character = *character << 6 | (in[i] & 0x3f);
  return length;
}

char *text_for_terminal(const char *bytes) {
  AUTO_FREE char *text = text_from_bytes(bytes);
  char *printable = text ? calloc(strlen(text) * ESCAPE_BYTES + 1, 1) : NULL, *out = printable;
  for (const unsigned char *in = (unsigned char *)text; printable && *in;) {
    uint32_t character;
    size_t length = decode(in, &character);
    if (is_hidden(character)) {
      for (size_t i = 0; i < length; i++) out += escape(out, in[i]);
    } else {
      out = mempcpy(out, in, length);
    }
    in += length;
  }
  return printable;
}

void text_append_character(struct buffer *text, uint32_t character) {
  if (character && isascii(character))
    return (void)buffer_append(text, &(char){(char)character}, 1);
  char bytes[4], *in = (char *)&character, *out = bytes;
  iconv_t encoder = iconv_open("UTF-8", "WCHAR_T");
  if ((intptr_t)encoder == -1) return;
  if (!character || iconv(encoder, &in, &(size_t){sizeof character}, &out, &(size_t){sizeof bytes}))
    out = mempcpy(bytes, "\ufffd", 3);
  buffer_append(text, bytes, out - bytes);
  iconv_close(encoder);
}

bool text_to_number(const char *text, uint64_t *number) {
  char *end;
  errno = 0;
  *number = strtoull(text, &end, 10);
  return isdigit((unsigned char)*text) && !errno && (!*end || !strcmp(end, "\n"));
}

bool text_print_json(const char *bytes, FILE *out) {
  AUTO_FREE char *text = text_from_bytes(bytes);
  fputc('"', out);
  for (const unsigned char *at = (unsigned char *)text; at && *at; at++) {
    if (*at < ' ' || strchr("\"\\<>&'\x7f", *at)) {
      fprintf(out, "\\u%04x", *at);
    } else {
      fputc(*at, out);
    }
  }
  fputc('"', out);
  return text;
}
