#include "src/config/text_config.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <unistr.h>

#include "protos/session.pb-c.h"
#include "src/base/spelling.h"
#include "src/base/text.h"
#include "src/tracing/wire.h"

#define NO_BREAK_SPACE "\xc2\xa0"  // Common in text that was copied from a web page.

// A null message or field is one that we pass over, checking only its syntax.
typedef const ProtobufCMessageDescriptor *message_type;
typedef const ProtobufCFieldDescriptor *field_type;

enum token_kind {
  TOKEN_END,
  TOKEN_NAME,
  TOKEN_NUMBER,  // Without its sign, and not yet checked.
  TOKEN_STRING,  // Strings that follow each other are one.
  TOKEN_SYMBOL,
};

struct reader {
  const char *start, *at, *end;  // In the text, which has a terminator at `end`.
  const char *file;
  struct buffer *out;
  struct error *error;
  int depth;
  // The present token. Its text is terminated, and a string's is decoded.
  enum token_kind kind;
  const char *place;
  struct buffer text;
};

// Sets the error, after the file, line and column of a place in the text. Returns false.
PRINTF_LIKE(3)
static bool fail_at(const struct reader *reader, const char *place, const char *format, ...) {
  size_t line = 1, column = 1;
  for (const char *at = reader->start; at < place; at++) {
    bool ends_line = *at == '\n' || (*at == '\r' && at[1] != '\n');
    line += ends_line;
    column = ends_line
                 ? 1
                 : column + ((*at & 0xc0) != 0x80 && !text_starts_with(at, TEXT_BYTE_ORDER_MARK));
  }
  char message[400];
  CALL_WITH_FORMAT(vsnprintf, message, sizeof message);
  return error_set(reader->error, "%s:%zu:%zu: %s", reader->file, line, column, message);
}

#define FAIL(reader, ...) fail_at(reader, (reader)->place, __VA_ARGS__)

static void skip_space(struct reader *reader) {
  for (const char *before = NULL; before != reader->at;) {
    before = reader->at;
    reader->at += strspn(reader->at, " \t\r\n\v\f");
    if (*reader->at == '#') reader->at += strcspn(reader->at, "\r\n");
    if (text_starts_with(reader->at, TEXT_BYTE_ORDER_MARK))
      reader->at += strlen(TEXT_BYTE_ORDER_MARK);
    if (text_starts_with(reader->at, NO_BREAK_SPACE)) reader->at += strlen(NO_BREAK_SPACE);
  }
}

// Reads up to `most` digits. False if there are fewer than `least`.
static bool take_digits(struct reader *reader, int base, size_t least, size_t most,
                        uint32_t *value) {
  char digits[9] = "";
  size_t count = 0;
  for (; count < most &&
         (base == 16 ? isxdigit((unsigned char)*reader->at) : (*reader->at & ~7) == '0');
       count++)
    digits[count] = *reader->at++;
  *value = strtoul(digits, NULL, base);
  return count >= least;
}

static bool take_code_point(struct reader *reader, size_t digits) {
  uint32_t point, low;
  if (!take_digits(reader, 16, digits, digits, &point)) return false;
  if (point >> 10 == 0xd800 >> 10 && text_starts_with(reader->at, "\\u")) {
    reader->at += 2;
    if (!take_digits(reader, 16, 4, 4, &low) || low >> 10 != 0xdc00 >> 10) return false;
    point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
  }
  uint8_t bytes[4];
  int size = u8_uctomb(bytes, point, sizeof bytes);  // This refuses a lone surrogate too.
  if (size > 0) buffer_append(&reader->text, bytes, size);
  return size > 0;
}

static bool take_escape(struct reader *reader) {
  static const char letters[] = "abfnrtv?\\'\"", bytes[] = "\a\b\f\n\r\t\v?\\'\"";
  char letter = *reader->at;
  const char *simple = letter ? strchr(letters, letter) : NULL;
  uint32_t value = simple ? bytes[simple - letters] : 0;
  reader->at += letter && !isdigit((unsigned char)letter);
  if (letter == 'u' || letter == 'U') return take_code_point(reader, letter == 'u' ? 4 : 8);
  bool is_valid =
      simple || (tolower((unsigned char)letter) == 'x'
                     ? take_digits(reader, 16, 1, 2, &value)
                     : isdigit((unsigned char)letter) && take_digits(reader, 8, 1, 3, &value));
  buffer_append(&reader->text, &(uint8_t){value}, 1);
  return is_valid && value <= UINT8_MAX;
}

static bool take_string(struct reader *reader) {
  for (const char *open = reader->at++; *reader->at != *open;) {
    const char *at = reader->at++;
    if (!*at || *at == '\n' || *at == '\r')
      return fail_at(reader, open, "this string does not end on its line; close it with %c", *open);
    if (*at != '\\') {
      buffer_append(&reader->text, at, 1);
    } else if (!take_escape(reader)) {
      return fail_at(reader, at, "this escape is not valid; write a backslash as \\\\");
    }
  }
  reader->at++;
  return true;
}

static bool take_word(struct reader *reader) {
  const char *at = reader->at;
  bool is_number = isdigit((unsigned char)*at) || (*at == '.' && isdigit((unsigned char)at[1]));
  while (isalnum((unsigned char)*at) || *at == '_' ||
         (is_number &&
          (*at == '.' || ((*at == '-' || *at == '+') && tolower((unsigned char)at[-1]) == 'e')))) {
    at++;
  }
  reader->kind = is_number ? TOKEN_NUMBER : at > reader->at ? TOKEN_NAME : TOKEN_SYMBOL;
  if (reader->kind == TOKEN_SYMBOL && !isgraph((unsigned char)*at++)) {
    return fail_at(
        reader, reader->at, "the byte 0x%02x cannot stand here; %s", (unsigned char)*reader->at,
        *reader->at & 0x80 ? "use plain quotes, and only ASCII outside strings and comments"
                           : "if this config is binary, leave out --txt");
  }
  buffer_append(&reader->text, reader->at, at - reader->at);
  reader->at = at;
  return true;
}

static bool next(struct reader *reader) {
  skip_space(reader);
  buffer_clear(&reader->text);
  reader->place = reader->at;
  reader->kind = TOKEN_END;
  for (; *reader->at == '"' || *reader->at == '\''; skip_space(reader)) {
    reader->kind = TOKEN_STRING;
    if (!take_string(reader)) return false;
  }
  if (reader->kind == TOKEN_END && reader->at < reader->end && !take_word(reader)) return false;
  if (!buffer_append(&reader->text, "", 1) || reader->text.failed)
    return error_out_of_memory(reader->error);
  reader->text.size--;
  return true;
}

static bool is(const struct reader *reader, char symbol) {
  return reader->kind == TOKEN_SYMBOL && *reader->place == symbol;
}

static const char *text_of(const struct reader *reader) { return (const char *)reader->text.data; }

static bool expected(const struct reader *reader, const char *what) {
  if (reader->kind == TOKEN_END)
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
  if (reader->kind != TOKEN_NUMBER || *end || errno || (is_negative && !is_signed) ||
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
  bool is_negative = is(reader, '-');
  if (is_negative && !next(reader)) return false;
  if (reader->kind == TOKEN_END || reader->kind == TOKEN_SYMBOL) return expected(reader, "a value");
  if (!field) return next(reader);
  if (message_of(field)) return FAIL(reader, "%s is a message; put its fields in { }", field->name);
  if (field->type != PROTOBUF_C_TYPE_STRING) {
    return (reader->kind == TOKEN_NAME && !is_negative
                ? read_named_value(reader, field)
                : read_integer(reader, field, is_negative)) &&
           next(reader);
  }
  if (reader->kind != TOKEN_STRING || is_negative)
    return FAIL(reader, "%s is a string; put it in quotes", field->name);
  if (strlen(text_of(reader)) < reader->text.size)
    return FAIL(reader, "%s has a zero byte in it; remove that", field->name);
  wire_bytes(reader->out, field->id, reader->text.data, reader->text.size);
  return next(reader);
}

// An extension's name, or the type of an Any. We have neither.
static bool skip_bracketed_name(struct reader *reader) {
  while (next(reader)) {
    if (is(reader, ']')) return true;
    if (reader->kind == TOKEN_END || reader->kind == TOKEN_STRING) return expected(reader, "']'");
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
  if (reader->kind != TOKEN_NAME)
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
  const char *open = reader->place;
  char close = *open == '{' ? '}' : '>';
  size_t start = field ? wire_begin(reader->out, field->id) : 0;
  uint64_t seen = 0;
  if (!next(reader)) return false;
  while (!is(reader, close)) {
    if (reader->kind == TOKEN_END)
      return fail_at(reader, open, "this '%c' is never closed; add its '%c'", *open, close);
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
  struct reader reader = {text, text, text + size, file, encoded, .error = error};
  uint64_t seen = 0;
  bool is_read = next(&reader);
  while (is_read && reader.kind != TOKEN_END)
    is_read = read_field(&reader, &pb__trace_config__descriptor, &seen);
  buffer_deinit(&reader.text);
  return is_read && (!encoded->failed || error_out_of_memory(error));
}
