#include "src/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <unictype.h>
#include <unistr.h>

enum { ESCAPE_BYTES = 4 };  // \xNN

// Characters that a terminal obeys, that reorder the text around them, or that show as nothing.
// Variation selectors stay, since they belong to the character before them.
static bool is_hidden(ucs4_t character) {
  if (isascii(character)) return character < ' ' || character == 0x7f;
  return uc_is_general_category_withtable(character, UC_CATEGORY_MASK_Cc | UC_CATEGORY_MASK_Cf |
                                                         UC_CATEGORY_MASK_Zl |
                                                         UC_CATEGORY_MASK_Zp) ||
         (uc_is_property_default_ignorable_code_point(character) &&
          !uc_is_property_variation_selector(character));
}

bool text_is_plain(const void *bytes, size_t size) {
  const uint8_t *at = bytes;
  while (size && *at >= ' ' && *at < 0x7f) at++, size--;
  return !size;
}

static char *escape(const char *bytes, bool escapes_hidden) {
  char *text = calloc(strlen(bytes) + 1, ESCAPE_BYTES), *out = text;
  ucs4_t character;
  for (int length; text && (length = u8_strmbtouc(&character, (const uint8_t *)bytes));) {
    bool is_escaped = length < 0 || (escapes_hidden && is_hidden(character));
    for (const char *end = bytes + MAX(length, 1); bytes < end; bytes++) {
      if (is_escaped) out += snprintf(out, ESCAPE_BYTES + 1, "\\x%02x", (uint8_t)*bytes);
      if (!is_escaped) *out++ = *bytes;
    }
  }
  return text;
}

char *text_from_bytes(const char *bytes) {
  return u8_check((const uint8_t *)bytes, strlen(bytes)) ? escape(bytes, false) : strdup(bytes);
}

char *text_for_terminal(const char *bytes) {
  return text_is_plain(bytes, strlen(bytes)) ? strdup(bytes) : escape(bytes, true);
}

void text_append_character(struct buffer *text, uint32_t character) {
  uint8_t bytes[4];
  int length = character ? u8_uctomb(bytes, character, sizeof bytes) : -1;
  buffer_append(text, bytes, length > 0 ? length : u8_uctomb(bytes, 0xfffd, sizeof bytes));
}

bool text_to_number(const char *text, uint64_t *number) {
  char *end;
  errno = 0;
  *number = strtoull(text, &end, 10);
  return isdigit((unsigned char)*text) && !errno && (!*end || !strcmp(end, "\n"));
}

void text_print(FILE *out, const char *before, const char *bytes, const char *after) {
  AUTO_FREE char *text = text_for_terminal(bytes);
  fprintf(out, "%s%s%s", before, text ?: "", after);
}

void text_print_json(FILE *out, const char *before, const char *bytes) {
  fprintf(out, "%s\"", before);
  ucs4_t character;
  for (int length; (length = u8_strmbtouc(&character, (const uint8_t *)bytes));
       bytes += MAX(length, 1)) {
    if (length < 0) {
      fprintf(out, "\\u005cx%02x", (uint8_t)*bytes);
    } else if (character < ' ' || strchr("\"\\<>&'\x7f", *bytes)) {
      fprintf(out, "\\u%04x", character);
    } else {
      fwrite(bytes, 1, length, out);
    }
  }
  fputc('"', out);
}
