#include "src/config/text_config.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "protos/session.pb-c.h"
#include "src/base/spelling.h"
#include "src/config/text_lexer.h"
#include "src/tracing/wire.h"

// A null message or field is one that we pass over, checking only its syntax.
typedef const ProtobufCMessageDescriptor *message_type;
typedef const ProtobufCFieldDescriptor *field_type;

struct reader {
  struct text_lexer lexer;
  struct buffer *out;
  int depth;
};

#define FAIL(reader, ...) text_lexer_fail(&(reader)->lexer, (reader)->lexer.place, __VA_ARGS__)

static bool next(struct reader *reader) { return text_lexer_next(&reader->lexer); }
static bool is(const struct reader *reader, char symbol) {
  return text_lexer_is(&reader->lexer, symbol);
}
static const char *text_of(const struct reader *reader) { return text_lexer_text(&reader->lexer); }

static bool expected(const struct reader *reader, const char *what) {
  if (reader->lexer.kind == TOKEN_END)
    return FAIL(reader, "the file ends where %s should be; add it", what);
  return FAIL(reader, "found '%.60s' where %s should be", text_of(reader), what);
}

static message_type message_of(field_type field) {
  if (field && !strcmp(field->name, "perf_event_config")) return &pb__perf_event_config__descriptor;
  return field && field->type == PROTOBUF_C_TYPE_MESSAGE ? field->descriptor : NULL;
}

static bool read_integer(struct reader *reader, field_type field, bool is_negative) {
  bool is_signed = field->type == PROTOBUF_C_TYPE_INT32 || field->type == PROTOBUF_C_TYPE_ENUM;
  uint64_t highest = is_signed                               ? INT32_MAX
                     : field->type == PROTOBUF_C_TYPE_UINT64 ? UINT64_MAX
                     : field->type == PROTOBUF_C_TYPE_BOOL   ? 1
                                                             : UINT32_MAX;
  char *end;
  errno = 0;
  uint64_t value = strtoull(text_of(reader), &end, 0);
  if (reader->lexer.kind != TOKEN_NUMBER || *end || errno || (is_negative && !is_signed) ||
      value > highest + is_negative) {
    if (highest == 1)
      return FAIL(reader, "%s is '%.60s'; give true or false", field->name, text_of(reader));
    return FAIL(reader, "%s is '%s%.60s'; give a whole number up to %" PRIu64 ", with no quotes",
                field->name, is_negative ? "-" : "", text_of(reader), highest);
  }
  wire_number(reader->out, field->id, is_negative ? -value : value);
  return true;
}

static bool read_named_value(struct reader *reader, field_type field) {
  static const char *const truths[] = {"false", "true", "False", "True", "f", "t"};
  for (size_t i = 0; field->type == PROTOBUF_C_TYPE_BOOL && i < COUNT_OF(truths); i++) {
    if (strcmp(text_of(reader), truths[i]) != 0) continue;
    wire_number(reader->out, field->id, i % 2);
    return true;
  }
  if (field->type != PROTOBUF_C_TYPE_ENUM) return read_integer(reader, field, false);

  const ProtobufCEnumDescriptor *values = field->descriptor;
  const ProtobufCEnumValue *value =
      protobuf_c_enum_descriptor_get_value_by_name(values, text_of(reader));
  struct spelling spelling = {.word = text_of(reader)};
  for (unsigned i = 0; i < values->n_values; i++) spelling_offer(&spelling, values->values[i].name);
  if (!value)
    return FAIL(reader, "%s has no value '%.60s'%s", field->name, spelling.word,
                spelling_hint(&spelling, "", "; give one that Perfetto's reference lists"));
  wire_number(reader->out, field->id, value->value);
  return true;
}

static bool read_scalar(struct reader *reader, field_type field) {
  const struct text_lexer *lexer = &reader->lexer;
  bool is_negative = is(reader, '-');
  if (is_negative && !next(reader)) return false;
  if (lexer->kind == TOKEN_END || lexer->kind == TOKEN_SYMBOL) return expected(reader, "a value");
  if (!field) return next(reader);
  if (message_of(field)) return FAIL(reader, "%s is a message; put its fields in { }", field->name);
  if (field->type != PROTOBUF_C_TYPE_STRING) {
    return (lexer->kind == TOKEN_NAME && !is_negative ? read_named_value(reader, field)
                                                      : read_integer(reader, field, is_negative)) &&
           next(reader);
  }
  if (lexer->kind != TOKEN_STRING || is_negative)
    return FAIL(reader, "%s is a string; put it in quotes", field->name);
  if (strlen(text_of(reader)) < lexer->text.size)
    return FAIL(reader, "%s has a zero byte in it; remove that", field->name);
  wire_bytes(reader->out, field->id, lexer->text.data, lexer->text.size);
  return next(reader);
}

// An extension's name, or the type of an Any. We have neither.
static bool skip_bracketed_name(struct reader *reader) {
  while (next(reader)) {
    if (is(reader, ']')) return true;
    if (reader->lexer.kind == TOKEN_END || reader->lexer.kind == TOKEN_STRING)
      return expected(reader, "']'");
  }
  return false;
}

// The fields of Perfetto's configs that mean nothing without a service. We skip them, and need
// their names only to tell them from misspelt ones.
// clang-format off
static const char *const of_session[] = {
    "builtin_data_sources", "prefer_suspend_clock_for_duration", "enable_extra_guardrails",
    "lockdown_mode", "producers", "statsd_metadata", "write_into_file", "output_path",
    "file_write_period_ms", "max_file_size_bytes", "guardrail_overrides", "deferred_start",
    "flush_period_ms", "flush_timeout_ms", "data_source_stop_timeout_ms", "notify_traceur",
    "bugreport_score", "bugreport_filename", "trigger_config", "activate_triggers",
    "incremental_state_config", "allow_user_build_tracing", "unique_session_name",
    "compression_type", "compression", "compress_from_cli", "incident_report_config",
    "statsd_logging", "trace_uuid_msb", "trace_uuid_lsb", "trace_filter", "android_report_config",
    "cmd_trace_start_delay", "session_semaphores", "priority_boost", "exclusive_prio",
    "write_flush_mode", "fflush_post_write", "trace_all_machines", "trace_attributes", NULL
};
static const char *const of_buffer[] = {
    "transfer_on_clone", "clear_before_clone", "name", "experimental_mode", NULL
};
static const char *const of_source[] = {
    "producer_name_filter", "producer_name_regex_filter", "machine_name_filter", NULL
};
static const char *const of_source_config[] = {
    "target_buffer_name", "trace_duration_ms", "prefer_suspend_clock_for_duration",
    "enable_extra_guardrails", "session_initiator", "buffer_exhausted_policy", "priority_boost",
    "chromium_system_metrics", "chromium_histogram_samples", "chromium_stack_sampling_profiler",
    "chromium_sampling_heap_profiler", "for_testing", NULL
};
// clang-format on

// The message's own fields have been offered to the spelling, and this offers the others.
static bool is_stock_field(message_type message, struct spelling *spelling) {
  bool is_source_config = message == &pb__data_source_config__descriptor;
  // Each release of Perfetto adds data sources, and each has a field of this form.
  if (is_source_config && spelling->edits > 3 && !fnmatch("*_config", spelling->word, 0))
    return true;
  const char *const *names = message == &pb__trace_config__descriptor    ? of_session
                             : message == &pb__buffer_config__descriptor ? of_buffer
                             : message == &pb__data_source__descriptor   ? of_source
                             : is_source_config                          ? of_source_config
                                                                         : NULL;
  for (; names && *names; names++) {
    if (!strcmp(*names, spelling->word)) return true;
    spelling_offer(spelling, *names);
  }
  return false;
}

// `seen` has a bit for each field of the message.
static bool read_name(struct reader *reader, message_type message, uint64_t *seen,
                      field_type *field) {
  *field = NULL;
  if (is(reader, '[') && (!message || message == &pb__data_source_config__descriptor))
    return skip_bracketed_name(reader);
  if (reader->lexer.kind != TOKEN_NAME)
    return expected(reader,
                    is(reader, '/') ? "a field's name, or # for a comment," : "a field's name");
  if (!message) return true;
  *field = protobuf_c_message_descriptor_get_field_by_name(message, text_of(reader));
  if (*field && !strcmp((*field)->name, "heapprofd_config")) {  // tperf skips that data source.
    *field = NULL;
    return true;
  }
  if (*field) {
    uint64_t bit = UINT64_C(1) << (*field - message->fields);
    bool is_again = (*seen & bit) && (*field)->label != PROTOBUF_C_LABEL_REPEATED;
    for (unsigned i = 0; (*field)->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && i < message->n_fields;
         i++) {
      field_type other = &message->fields[i];
      if (other != *field && (*seen >> i & 1) &&
          other->quantifier_offset == (*field)->quantifier_offset) {
        return FAIL(reader, "%s and %s exclude each other; remove one", (*field)->name,
                    other->name);
      }
    }
    *seen |= bit;
    return !is_again || FAIL(reader, "%s is given twice; remove one", (*field)->name);
  }
  struct spelling spelling = {.word = text_of(reader)};
  for (unsigned i = 0; i < message->n_fields; i++)
    spelling_offer(&spelling, message->fields[i].name);
  return is_stock_field(message, &spelling) ||
         FAIL(reader, "%s has no field '%.60s'%s", message->short_name, spelling.word,
              spelling_hint(&spelling, "", "; remove it"));
}

// NOLINTBEGIN(misc-no-recursion): the depth is bounded.
static bool read_field(struct reader *reader, message_type message, uint64_t *seen);

static bool read_value(struct reader *reader, field_type field, bool has_colon) {
  if (!is(reader, '{') && !is(reader, '<'))
    return has_colon ? read_scalar(reader, field)
                     : expected(reader, message_of(field) ? "'{'" : "':'");
  if (field && !message_of(field))
    return FAIL(reader, "%s is no message; write %s: VALUE", field->name, field->name);
  if (++reader->depth > MAX_CONFIG_NESTING)
    return FAIL(reader, "messages nest over %d deep; close some", MAX_CONFIG_NESTING);
  const char *open = reader->lexer.place;
  char close = *open == '{' ? '}' : '>';
  size_t start = field ? wire_begin(reader->out, field->id) : 0;
  uint64_t seen = 0;
  if (!next(reader)) return false;
  while (!is(reader, close)) {
    if (reader->lexer.kind == TOKEN_END)
      return text_lexer_fail(&reader->lexer, open, "this '%c' is never closed; add its '%c'", *open,
                             close);
    if (!read_field(reader, message_of(field), &seen)) return false;
  }
  if (field) wire_end(reader->out, start);
  reader->depth--;
  return next(reader);
}

static bool read_list(struct reader *reader, field_type field, bool has_colon) {
  if (field && field->label != PROTOBUF_C_LABEL_REPEATED)
    return FAIL(reader, "%s takes one value; remove the [ ]", field->name);
  if (!next(reader)) return false;
  while (!is(reader, ']')) {
    if (!read_value(reader, field, has_colon)) return false;
    if (!is(reader, ']') && !(is(reader, ',') ? next(reader) : expected(reader, "',' or ']'")))
      return false;
  }
  return next(reader);
}

static bool read_field(struct reader *reader, message_type message, uint64_t *seen) {
  field_type field;
  if (!read_name(reader, message, seen, &field) || !next(reader)) return false;
  bool has_colon = is(reader, ':');
  if (has_colon && !next(reader)) return false;
  if (!(is(reader, '[') ? read_list(reader, field, has_colon)
                        : read_value(reader, field, has_colon)))
    return false;
  return (!is(reader, ',') && !is(reader, ';')) || next(reader);
}
// NOLINTEND(misc-no-recursion)

bool text_config_encode(const char *text, size_t size, const char *file, struct buffer *encoded,
                        struct error *error) {
  struct reader reader = {{text, text + size, file, .error = error}, .out = encoded};
  uint64_t seen = 0;
  bool is_read = next(&reader);
  while (is_read && reader.lexer.kind != TOKEN_END)
    is_read = read_field(&reader, &pb__trace_config__descriptor, &seen);
  buffer_deinit(&reader.lexer.text);
  return is_read && (!encoded->failed || error_out_of_memory(error));
}
