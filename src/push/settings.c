#include "src/push/settings.h"

#include <ctype.h>

#include "src/base/text.h"

enum { DEFAULT_TIMEOUT_MS = 10 * 1000, LEAST_SECRET_BYTES = 4 };

struct variable {
  char name[64];
  const char *value;  // Null if it is unset or empty.
};

static struct variable read_variable(const char *prefix, const char *name) {
  struct variable variable;
  snprintf(variable.name, sizeof variable.name, "%s%s", prefix, name);
  const char *value = getenv(variable.name);
  variable.value = value && value[strspn(value, " \t\r\n")] ? value : NULL;
  return variable;
}

// The one for profiles comes before the one for all signals.
static struct variable exporter_variable(const char *name) {
  struct variable own = read_variable("OTEL_EXPORTER_OTLP_PROFILES_", name);
  return own.value ? own : read_variable("OTEL_EXPORTER_OTLP_", name);
}

static char *copy_trimmed(const char *text, size_t length) {
  while (length && isspace((unsigned char)*text)) text++, length--;
  while (length && isspace((unsigned char)text[length - 1])) length--;
  return strndup(text, length);
}

// A zero byte stays as it is written.
static void decode_percents(char *text) {
  for (const char *at = text; (*text = *at); text++, at++) {
    if (*at != '%' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]) ||
        text_starts_with(at, "%00"))
      continue;
    *text = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
    at += 2;
  }
}

static bool add_pair(push_pairs *pairs, const char *key, size_t key_bytes, const char *value,
                     size_t value_bytes) {
  struct push_pair pair = {copy_trimmed(key, key_bytes), copy_trimmed(value, value_bytes)};
  if (pair.key && pair.value && VECTOR_PUSH(pairs, pair)) return true;
  free(pair.key);
  free(pair.value);
  return false;
}

// A message tells only the place of an item, which may be a secret.
static bool parse_pairs(push_pairs *pairs, struct variable variable, struct error *error) {
  size_t place = 1;
  for (const char *item = variable.value; item && *item; item += *item == ',', place++) {
    size_t length = strcspn(item, ","), key_bytes = strcspn(item, "=,"),
           blanks = strspn(item, " \t\r\n");
    if (blanks < length && (key_bytes == length || key_bytes == blanks))
      return error_set(error, "item %zu of %s is not KEY=VALUE; write a comma in a value as %%2C",
                       place, variable.name);
    if (blanks < length) {
      if (!add_pair(pairs, item, key_bytes, item + key_bytes + 1, length - key_bytes - 1))
        return error_out_of_memory(error);
      decode_percents(pairs->items[pairs->count - 1].key);
      decode_percents(pairs->items[pairs->count - 1].value);
    }
    item += length;
  }
  return true;
}

static bool parse_headers(struct push_settings *settings, struct error *error) {
  struct variable variable = exporter_variable("HEADERS");
  if (!parse_pairs(&settings->headers, variable, error)) return false;
  VECTOR_EACH (header, &settings->headers) {
    if (strpbrk(header->key, " \t\r\n:;") || strpbrk(header->value, "\r\n"))
      return error_set(error,
                       "header %zu of %s has a blank or a colon in its name, or a line break; "
                       "write it as NAME=VALUE",
                       (size_t)(header - settings->headers.items) + 1, variable.name);
  }
  return true;
}

static bool parse_resource(struct push_settings *settings, struct error *error) {
  if (!parse_pairs(&settings->resource, read_variable("OTEL_", "RESOURCE_ATTRIBUTES"), error))
    return false;
  const char *service = read_variable("OTEL_", "SERVICE_NAME").value;
  bool has_memory = !service || add_pair(&settings->resource, SERVICE_KEY, strlen(SERVICE_KEY),
                                         service, strlen(service));
  for (size_t i = 0; i < settings->labels.count && has_memory; i++) {
    const char *label = settings->labels.items[i], *value = strchr(label, '=') + 1;
    has_memory = add_pair(&settings->resource, label, value - 1 - label, value, strlen(value));
  }
  return has_memory || error_out_of_memory(error);
}

// The path of profiles goes after any other, unless the address is the one for profiles alone.
static bool make_url(struct push_settings *settings, struct error *error) {
  struct variable endpoint = exporter_variable("ENDPOINT"),
                  protocol = exporter_variable("PROTOCOL");
  const char *given = settings->to ?: endpoint.value;
  if (!given)
    return error_set(error, "there is no server to send to; give --to URL, or set %s",
                     endpoint.name);
  if (!settings->to && protocol.value && !text_starts_with(protocol.value, "http/"))
    return error_set(error,
                     "%s asks for %.20s, and tperf speaks HTTP; give that address with --to, "
                     "usually on port 4318",
                     protocol.name, protocol.value);
  AUTO_FREE char *url = copy_trimmed(given, strlen(given));
  if (!url) return error_out_of_memory(error);
  if (strncasecmp(url, "http://", strlen("http://")) != 0 &&
      strncasecmp(url, "https://", strlen("https://")) != 0)
    return error_set(
        error,
        "the address in %s has no scheme that tperf speaks; start it with http:// or https://",
        settings->to ? "--to" : endpoint.name);
  const char *query = url + strcspn(url, "?#"), *end = query;
  while (end[-1] == '/' && end[-2] != ':') end--;
  bool is_whole = !settings->to && strstr(endpoint.name, "PROFILES");
  bool has_path = (size_t)(end - url) > strlen(PROFILES_PATH) &&
                  text_starts_with(end - strlen(PROFILES_PATH), PROFILES_PATH);
  if (asprintf(&settings->url, "%.*s%s%s", (int)((is_whole ? query : end) - url), url,
               is_whole || has_path ? "" : PROFILES_PATH, query) >= 0)
    return true;
  settings->url = NULL;
  return error_out_of_memory(error);
}

bool push_settings_finish(struct push_settings *settings, struct error *error) {
  struct variable timeout = exporter_variable("TIMEOUT"),
                  compression = exporter_variable("COMPRESSION");
  settings->certificate =
      exporter_variable("CERTIFICATE").value ?: read_variable("SSL_", "CERT_FILE").value;
  settings->client_certificate = exporter_variable("CLIENT_CERTIFICATE").value;
  settings->client_key = exporter_variable("CLIENT_KEY").value;
  settings->timeout_ms = DEFAULT_TIMEOUT_MS;
  if (timeout.value &&
      (!text_to_number(timeout.value, &settings->timeout_ms) || settings->timeout_ms > INT32_MAX))
    return error_set(error, "%s is '%.40s'; give a number of milliseconds", timeout.name,
                     timeout.value);
  settings->is_compressed = !compression.value || !strcasecmp(compression.value, "gzip");
  if (!settings->is_compressed && strcasecmp(compression.value, "none") != 0)
    return error_set(error, "%s is '%.40s'; give gzip or none", compression.name,
                     compression.value);
  return make_url(settings, error) && parse_headers(settings, error) &&
         parse_resource(settings, error);
}

static void free_pairs(push_pairs *pairs) {
  VECTOR_EACH (pair, pairs) {
    free(pair->key);
    free(pair->value);
  }
  VECTOR_FREE(pairs);
}

void push_settings_deinit(struct push_settings *settings) {
  free(settings->url);
  free_pairs(&settings->headers);
  free_pairs(&settings->resource);
}

static void hide(char *text, const char *secret, size_t length) {
  for (char *at = text; length && (at = memmem(at, strlen(at), secret, length)); at += length)
    memset(at, '*', length);
}

// A server may also quote a part, such as the token after "Bearer".
void push_settings_hide_secrets(const struct push_settings *settings, char *text) {
  static const char separators[] = " ,;:=\"";
  VECTOR_EACH (header, &settings->headers) {
    hide(text, header->value, strlen(header->value));
    for (const char *word = header->value; *(word += strspn(word, separators));
         word += strcspn(word, separators))
      if (strcspn(word, separators) >= LEAST_SECRET_BYTES)
        hide(text, word, strcspn(word, separators));
  }
}
