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

char *text_for_terminal(const char *bytes) {
  AUTO_FREE char *text = text_from_bytes(bytes);
  char *printable = text ? calloc(strlen(text) * ESCAPE_BYTES + 1, 1) : NULL, *out = printable;
  for (const unsigned char *in = (unsigned char *)text; printable && *in; in++) {
    if (in[0] == 0xc2 && in[1] < 0xa0) {  // U+0080 to U+009F, which terminals obey too.
      out += escape(out, *in++);
      out += escape(out, *in);
    } else if (*in < ' ' || *in == 0x7f) {
      out += escape(out, *in);
    } else {
      *out++ = (char)*in;
    }
  }
  return printable;
}

bool text_to_number(const char *text, uint64_t *number) {
  char *end;
  errno = 0;
  *number = strtoull(text, &end, 10);
  return isdigit((unsigned char)*text) && !errno && (!*end || !strcmp(end, "\n"));
}
