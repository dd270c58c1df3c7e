#include "src/profiling/frames/short_name.h"

#include <ctype.h>

#include "src/base/text.h"
#include "src/profiling/runtimes/runtimes.h"

#define ELLIPSIS "…"

static bool is_word(char character) {
  return isalnum((unsigned char)character) || character == '_';
}

// The length of `operator<<` and its like, whose brackets open nothing, or zero.
static size_t operator_length(const char *start, const char *at) {
  size_t length = strlen("operator");
  if (*at != 'o' || !text_starts_with(at, "operator") || (at > start && is_word(at[-1]))) return 0;
  if (text_starts_with(at + length, "()")) return length + 2;
  size_t signs = strspn(at + length, "<>=-*");
  return signs ? length + signs + (at[length + signs] == ' ') : 0;
}

// Just past the bracket that closes the one at `at`, or the end.
static const char *skip_brackets(const char *start, const char *at, const char *end) {
  for (size_t depth = 0, length; at < end; at += length ?: 1) {
    length = operator_length(start, at);
    if (length || (*at == '>' && at[-1] == '-')) continue;
    depth += *at == '<' || *at == '(' || *at == '[';
    if ((*at == '>' || *at == ')' || *at == ']') && !--depth) return at + 1;
  }
  return end;
}

static size_t noise_length(const char *at) {
  static const char *const noises[] = {"__cxx11::", "__1::", "[abi:cxx11]"};
  for (size_t i = 0; i < COUNT_OF(noises); i++)
    if (text_starts_with(at, noises[i])) return strlen(noises[i]);
  bool is_hash =
      text_starts_with(at, "::h") && strspn(at + 3, "0123456789abcdef") == 16 && !is_word(at[19]);
  return is_hash ? 19 : 0;
}

struct shortening {
  const char *start;
  enum name_detail detail;
  struct buffer *out;
  size_t kept_depth;  // Of templates' arguments.
  size_t depth;       // In those, or in parameters.
  size_t angle_depth;
  bool is_in_rust_type;
  bool has_parameters;
};

static void add(struct shortening *job, const char *text) {
  buffer_append(job->out, text, strlen(text));
}

// Rust writes <path::Type as path::Trait>::method, and the paths say little.
static void drop_last_path_part(struct buffer *out) {
  while (out->size && is_word((char)out->data[out->size - 1])) out->size--;
}

static const char *take_opening(struct shortening *job, const char *at, const char *end) {
  if (at == job->start && *at == '<') {
    job->is_in_rust_type = true;
  } else if (*at == '<' && job->angle_depth >= job->kept_depth) {
    if (job->detail) add(job, "<" ELLIPSIS ">");
    return skip_brackets(job->start, at, end);
  } else if (*at == '(' && job->detail < NAME_PARAMETERS && !job->depth) {
    job->has_parameters = true;
    return skip_brackets(job->start, at, end);
  } else {
    job->depth++;
    job->angle_depth += *at == '<';
    job->has_parameters |= *at == '(';
  }
  buffer_append(job->out, at, 1);
  return at + 1;
}

// Outside all brackets, a space ends a return type, or starts a qualifier such as const.
static const char *take_space(struct shortening *job, const char *at, const char *end) {
  const struct buffer *out = job->out;
  bool is_in_operator = out->size && memmem(out->data, out->size, "operator", strlen("operator")) &&
                        !job->has_parameters;
  bool is_qualifier =
      job->has_parameters && at[-1] == ')' && (text_starts_with(at, " const") || at[1] == '&');
  if (job->depth || job->is_in_rust_type || is_in_operator ||
      (is_qualifier && job->detail >= NAME_PARAMETERS)) {
    if (at[1] != '>') add(job, " ");
  } else if (is_qualifier) {
    return MIN(at + 1 + strcspn(at + 1, ":"), end);
  } else if (memchr(at, '(', end - at) && !memchr(out->data ?: (uint8_t *)"", '{', out->size)) {
    job->out->size = 0;
    job->has_parameters = false;
  } else {
    add(job, " ");
  }
  return at + 1;
}

// How many bytes start nothing that `take` looks for.
static size_t plain_length(const char *start, const char *end) {
  const char *at = start;
  while (at < end && is_word(*at) && !(*at == 'o' && at[1] == 'p') && !(*at == '_' && at[1] == '_'))
    at++;
  return at - start;
}

static const char *take(struct shortening *job, const char *at, const char *end) {
  static const char anonymous[] = "(anonymous namespace)::";
  size_t length = plain_length(at, end);
  if (length) return buffer_append(job->out, at, length), at + length;
  if ((length = noise_length(at))) return at + length;
  if (text_starts_with(at, anonymous)) return at + strlen(anonymous);
  if (job->is_in_rust_type && job->detail < NAME_ARGUMENTS && text_starts_with(at, "::")) {
    drop_last_path_part(job->out);
    return at + 2;
  }
  if (*at == '<' || *at == '(') return take_opening(job, at, end);
  if (*at == ' ') return take_space(job, at, end);
  if (*at == ')' || (*at == '>' && at > job->start && at[-1] != '-')) {
    job->is_in_rust_type &= job->depth > 0;
    job->angle_depth -= *at == '>' && job->angle_depth;
    job->depth -= job->depth > 0;
  }
  length = MIN(operator_length(job->start, at) ?: 1, (size_t)(end - at));
  buffer_append(job->out, at, length);
  return at + length;
}

const char *short_name(const char *name, enum name_detail detail, struct buffer *out) {
  const char *end = strstr(name, "  ") ?: name + strlen(name);
  struct shortening job = {name, detail, out, .kept_depth = detail == NAME_ARGUMENTS};
  bool is_long_kind =
      memmem(name, end - name, "::", 2) ||
      (is_word(*name) && memchr(name, '(', end - name) && !memmem(name, end - name, ".(", 2));
  RUNTIMES_EACH (runtime)
    is_long_kind =
        is_long_kind && !(runtime->names->is_own_name && runtime->names->is_own_name(name));
  buffer_clear(out);
  for (const char *at = name; is_long_kind && at < end;) at = take(&job, at, end);
  if (!out->size) buffer_append(out, name, end - name);
  if (detail) add(&job, end);
  if (!buffer_append(out, "", 1)) return name;
  out->size--;
  return (const char *)out->data;
}

const char *short_name_for_terminal(const char *name, enum name_detail detail, size_t max_bytes,
                                    struct buffer *out) {
  AUTO_FREE char *printable =
      text_for_terminal(detail != NAME_WHOLE && max_bytes ? short_name(name, detail, out) : name);
  out->failed = !printable;
  if (!printable) return "";
  size_t length = strlen(printable);
  if (!max_bytes || length <= max_bytes) {
    buffer_clear(out);
    if (!buffer_append_string(out, printable)) return "";
    out->size--;
    return (const char *)out->data;
  }
  size_t head = max_bytes / 3, tail = length - (max_bytes - head - strlen(ELLIPSIS));
  while (head && (printable[head] & 0xc0) == 0x80) head--;
  while ((printable[tail] & 0xc0) == 0x80) tail++;
  return buffer_format(out, "%.*s" ELLIPSIS "%s", (int)head, printable, printable + tail);
}
