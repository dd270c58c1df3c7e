#include "src/profiling/capture/tracepoint_fields.h"

#include <tracefs/tracefs.h>

#include "src/base/text.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

void tracepoint_fields_init(struct tracepoint_fields *fields, const struct event_spec *spec) {
  const char *name = spec->tracepoint ? spec->tracepoint->name : NULL;
  if (!name) return;
  size_t group = strcspn(name, ":/");
  AUTO_FREE char *system = strndup(name, group);
  int bytes = 0;
  AUTO_FREE char *format =
      system ? tracefs_event_file_read(NULL, system, name + group + 1, "format", &bytes) : NULL;
  tep_set_loglevel(TEP_LOG_NONE);
  // A format for printing that the library cannot parse still leaves the fields.
  if (format && (fields->formats = tep_alloc()))
    tep_parse_format(fields->formats, &fields->event, format, bytes, system);
}

void tracepoint_fields_deinit(struct tracepoint_fields *fields) {
  tep_free(fields->formats);
  buffer_deinit(&fields->encoded);
  *fields = (struct tracepoint_fields){0};
}

// A field whose length varies holds that length and its offset.
static struct cursor bytes_of(const struct tep_format_field *field, struct cursor data) {
  struct cursor rest = cursor_at(data.at, data.left, field->offset);
  size_t bytes = (size_t)field->size ?: rest.left;
  if (field->flags & TEP_FIELD_IS_DYNAMIC) {
    size_t base = field->flags & TEP_FIELD_IS_RELATIVE ? field->offset + field->size : 0;
    uint16_t offset = cursor_u16(&rest);
    bytes = cursor_u16(&rest);
    rest = cursor_at(data.at, data.left, base + offset);
  }
  const void *start = cursor_take(&rest, bytes);
  return cursor_over(start ?: "", start ? bytes : 0);
}

static void encode_array(const struct tep_format_field *field, struct cursor bytes,
                         struct buffer *out) {
  AUTO_BUFFER struct buffer list = {0};
  size_t item_bytes = MIN(MAX(field->elementsize, 1), sizeof(uint64_t));
  for (uint64_t item = 0; cursor_read(&bytes, &item, item_bytes);)
    buffer_append_format(&list, list.size ? ",0x%llx" : "0x%llx", (unsigned long long)item);
  wire_bytes(out, ANNOTATION_TEXT, list.data, list.size);
}

static void encode_value(const struct tep_format_field *field, struct cursor bytes,
                         struct buffer *out) {
  if (field->flags & TEP_FIELD_IS_STRING && strstr(field->type, "char")) {
    AUTO_FREE char *raw = strndup((const char *)bytes.at, bytes.left);
    AUTO_FREE char *text = raw ? text_from_bytes(raw) : NULL;
    return wire_bytes(out, ANNOTATION_TEXT, text, text ? strlen(text) : 0);
  }
  uint64_t number = 0, unused_bits = 8 * (sizeof number - bytes.left);
  if (field->flags & TEP_FIELD_IS_ARRAY || !bytes.left || bytes.left > sizeof number)
    return encode_array(field, bytes, out);
  cursor_read(&bytes, &number, bytes.left);
  if (field->flags & TEP_FIELD_IS_POINTER) return wire_number(out, ANNOTATION_POINTER, number);
  if (!(field->flags & TEP_FIELD_IS_SIGNED)) return wire_number(out, ANNOTATION_UNSIGNED, number);
  wire_number(out, ANNOTATION_SIGNED, (int64_t)(number << unused_bits) >> unused_bits);
}

struct cursor tracepoint_fields_encode(struct tracepoint_fields *fields, struct cursor raw) {
  struct buffer *out = &fields->encoded;
  buffer_clear(out);
  cursor_u32(&raw);
  if (!fields->event || raw.failed) return (struct cursor){0};
  wire_bytes(out, EVENT_NAME, fields->event->name, strlen(fields->event->name));
  for (const struct tep_format_field *field = fields->event->format.fields; field;
       field = field->next) {
    size_t start = wire_begin(out, EVENT_ANNOTATIONS);
    wire_bytes(out, ANNOTATION_NAME, field->name, strlen(field->name));
    encode_value(field, bytes_of(field, raw), out);
    wire_end(out, start);
  }
  return cursor_over(out->data, out->failed ? 0 : out->size);
}
