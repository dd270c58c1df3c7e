#include "src/report/read/event_fields.h"

#include <inttypes.h>

#include "src/base/buffer.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

// The name comes before the value.
static void append_field(struct buffer *text, struct cursor annotation) {
  buffer_append(text, " ", text->size > 0);
  WIRE_EACH (field, annotation) {
    if (field.number == ANNOTATION_NAME || field.number == ANNOTATION_TEXT)
      buffer_append(text, field.bytes.at, field.bytes.left);
    if (field.number == ANNOTATION_NAME) buffer_append(text, "=", 1);
    if (field.number == ANNOTATION_UNSIGNED) buffer_append_format(text, "%" PRIu64, field.value);
    if (field.number == ANNOTATION_SIGNED)
      buffer_append_format(text, "%" PRId64, (int64_t)field.value);
    if (field.number == ANNOTATION_POINTER) buffer_append_format(text, "0x%" PRIx64, field.value);
  }
}

uint32_t event_fields_read(struct profile *profile, struct cursor event) {
  AUTO_BUFFER struct buffer text = {0};
  bool is_of_sample = false;
  WIRE_EACH (field, event) {
    is_of_sample |= field.number == EVENT_CATEGORIES &&
                    field.bytes.left == strlen(TRACEPOINT_CATEGORY) &&
                    !memcmp(field.bytes.at, TRACEPOINT_CATEGORY, field.bytes.left);
    if (is_of_sample && field.number == EVENT_ANNOTATIONS) append_field(&text, field.bytes);
  }
  profile->is_out_of_memory |= text.failed;
  return profile_add_text(profile, cursor_over(text.data, text.size));
}
