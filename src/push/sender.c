#include "src/push/sender.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/base/one_file.h"
#include "src/base/text.h"
#include "src/base/version.h"
#include "src/tracing/wire_reader.h"

enum {
  FIRST_WAIT_MS = 500,
  LONGEST_WAIT_MS = 60 * 1000,
  LONGEST_ASKED_WAIT_S = 3600,
  MAX_REPLY_BYTES = 64 * 1024,
  REPLY_PARTIAL_SUCCESS = 1,
  REPLY_REJECTED_COUNT = 1,
  REPLY_MESSAGE = 2,  // Also in the status with which a server refuses.
};

// Loading libcurl and its thirty libraries at the start would slow every other command.
// clang-format off
#define EACH_FUNCTION(DO)                                                                          \
  DO(easy_init) DO(easy_setopt) DO(easy_perform) DO(easy_getinfo) DO(easy_cleanup) DO(easy_strerror) \
  DO(slist_append) DO(slist_free_all) DO(url) DO(url_set) DO(url_get) DO(url_cleanup) DO(free)
// clang-format on
#define DECLARE(name) __typeof__(curl_##name) *(name);
#define LOAD(name) has_all &= (curl->name = FIND_FUNCTION(library, curl_##name)) != NULL;
struct libcurl {
  EACH_FUNCTION(DECLARE)
};

struct sender {
  const struct push_settings *settings;
  struct libcurl curl;
  CURL *handle;
  struct curl_slist *headers;
  char *address;
  struct libdeflate_compressor *compressor;
  struct buffer body, reply;
  char failure[CURL_ERROR_SIZE];
};

static bool load_libcurl(struct libcurl *curl, struct error *error) {
  if (is_one_file()) {
    error_set(error,
              "the static tperf cannot send profiles, since it lacks libcurl; copy the "
              "traces to a machine with the packaged tperf, and push them there");
    return false;
  }
  void *library = dlopen("libcurl.so.4", RTLD_LAZY);
  bool has_all = library;
  if (library) {
    EACH_FUNCTION(LOAD)
  }
  if (!has_all)
    error_set(error,
              "cannot load libcurl 7.66 or later; install it, as with `apt-get install libcurl4`");
  return has_all;
}

static size_t on_reply(const char *bytes, size_t size, size_t count, void *reply) {
  if (((struct buffer *)reply)->size < MAX_REPLY_BYTES) buffer_append(reply, bytes, size * count);
  return size * count;
}

static bool add_header(struct sender *sender, const char *key, const char *value) {
  AUTO_BUFFER struct buffer line = {0};
  buffer_format(&line, *value ? "%s: %s" : "%s;", key, value);
  struct curl_slist *headers =
      line.failed ? NULL : sender->curl.slist_append(sender->headers, (const char *)line.data);
  sender->headers = headers ?: sender->headers;
  return headers;
}

static bool add_headers(struct sender *sender) {
  bool has_memory =
      add_header(sender, "Content-Type", "application/x-protobuf") &&
      (!sender->settings->is_compressed || add_header(sender, "Content-Encoding", "gzip"));
  VECTOR_EACH (header, &sender->settings->headers)
    has_memory = has_memory && add_header(sender, header->key, header->value);
  // Otherwise a large request waits for leave to be sent, which not every server gives.
  return has_memory && sender->curl.slist_append(sender->headers, "Expect:");
}

static bool find_address(struct sender *sender, struct error *error) {
  static const CURLUPart hidden[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                     CURLUPART_FRAGMENT};
  const struct libcurl *curl = &sender->curl;
  CURLU *url = curl->url();
  bool is_valid = url && !curl->url_set(url, CURLUPART_URL, sender->settings->url, 0);
  for (size_t i = 0; is_valid && i < COUNT_OF(hidden); i++) curl->url_set(url, hidden[i], NULL, 0);
  is_valid = is_valid && !curl->url_get(url, CURLUPART_URL, &sender->address, 0);
  curl->url_cleanup(url);
  return is_valid ||
         error_set(error, "the server's address is no URL; give one such as http://localhost:4318");
}

// libcurl checks certificates and follows no redirect, unless it is told otherwise.
static bool configure(struct sender *sender) {
  const struct push_settings *settings = sender->settings;
  CURL *handle = sender->handle;
  __auto_type set = sender->curl.easy_setopt;
  const char *host = strstr(sender->address, "://") + 3;
  bool is_local = text_starts_with(host, "localhost:") || text_starts_with(host, "127.0.0.1:") ||
                  text_starts_with(host, "[::1]:");
  return !(set(handle, CURLOPT_URL, settings->url) ||
           set(handle, CURLOPT_HTTPHEADER, sender->headers) ||
           set(handle, CURLOPT_USERAGENT, "tperf/" TPERF_VERSION) ||
           set(handle, CURLOPT_TIMEOUT_MS, (long)settings->timeout_ms) ||
           set(handle, CURLOPT_WRITEFUNCTION, on_reply) ||
           set(handle, CURLOPT_WRITEDATA, &sender->reply) ||
           set(handle, CURLOPT_ERRORBUFFER, sender->failure) ||
           (is_local && set(handle, CURLOPT_PROXY, "")) ||
           (settings->certificate && set(handle, CURLOPT_CAINFO, settings->certificate)) ||
           set(handle, CURLOPT_SSLCERT, settings->client_certificate) ||
           set(handle, CURLOPT_SSLKEY, settings->client_key));
}

struct sender *sender_create(const struct push_settings *settings, struct error *error) {
  struct sender *sender = calloc(1, sizeof *sender);
  if (!sender) return error_out_of_memory(error), NULL;
  if (!load_libcurl(&sender->curl, error)) return free(sender), NULL;
  sender->settings = settings;
  sender->handle = sender->curl.easy_init();
  sender->compressor = libdeflate_alloc_compressor(1);
  if (find_address(sender, error) &&
      ((sender->handle && sender->compressor && add_headers(sender) && configure(sender)) ||
       error_out_of_memory(error)))
    return sender;
  sender_destroy(sender);
  return NULL;
}

void sender_destroy(struct sender *sender) {
  if (!sender) return;
  sender->curl.easy_cleanup(sender->handle);
  sender->curl.slist_free_all(sender->headers);
  sender->curl.free(sender->address);
  libdeflate_free_compressor(sender->compressor);
  buffer_deinit(&sender->body);
  buffer_deinit(&sender->reply);
  free(sender);
}

const char *sender_address(const struct sender *sender) { return sender->address; }

static bool set_body(struct sender *sender, const struct buffer *body) {
  if (sender->settings->is_compressed) {
    size_t room = libdeflate_gzip_compress_bound(sender->compressor, body->size);
    buffer_clear(&sender->body);
    if (!buffer_room(&sender->body, room)) return false;
    sender->body.size = libdeflate_gzip_compress(sender->compressor, body->data, body->size,
                                                 sender->body.data, room);
    body = &sender->body;
  }
  return !sender->curl.easy_setopt(sender->handle, CURLOPT_POSTFIELDSIZE, (long)body->size) &&
         !sender->curl.easy_setopt(sender->handle, CURLOPT_POSTFIELDS, body->data);
}

// A server's own words, which are in a status of protobuf's or are plain text. They are cut only
// once the secrets are hidden, since a part of one would not be found.
static const char *read_message(const struct sender *sender, struct cursor reply,
                                struct buffer *text) {
  struct wire_field fields[REPLY_MESSAGE + 1];
  wire_collect(reply, fields, COUNT_OF(fields));
  bool is_status = reply.left && *reply.at < ' ';
  struct cursor words = is_status ? fields[REPLY_MESSAGE].bytes : reply;
  if (!words.left || !*buffer_format(text, " (%.*s", (int)words.left, (const char *)words.at))
    return "";
  char *message = (char *)text->data;
  push_settings_hide_secrets(sender->settings, message + 2);
  text->size = MIN(strcspn(message, "\r\n"), 240);
  return buffer_append_format(text, ")");
}

static enum send_result read_success(const struct sender *sender, struct error *error) {
  struct wire_field reply[REPLY_PARTIAL_SUCCESS + 1], partial[REPLY_REJECTED_COUNT + 1];
  AUTO_BUFFER struct buffer text = {0};
  wire_collect(cursor_over(sender->reply.data, sender->reply.size), reply, COUNT_OF(reply));
  wire_collect(reply[REPLY_PARTIAL_SUCCESS].bytes, partial, COUNT_OF(partial));
  const char *message = read_message(sender, reply[REPLY_PARTIAL_SUCCESS].bytes, &text);
  uint64_t count = partial[REPLY_REJECTED_COUNT].value;
  const char *type = NULL;
  sender->curl.easy_getinfo(sender->handle, CURLINFO_CONTENT_TYPE, &type);
  if (type && text_starts_with(type, "text/html")) {
    error_set(error, "%s answers with a web page; give the address of an OTLP receiver",
              sender->address);
    return SEND_FAILED;
  }
  if (!count && *message) log_line("warning: the server has a remark%s", message);
  if (count)
    error_set(error, "the server rejected %" PRIu64 " of a request's profiles%s", count, message);
  return count ? SEND_REJECTED : SEND_ACCEPTED;
}

static const char *remedy_for(long status) {
  if (status / 100 == 3) return "tperf follows no redirect, so give the final address";
  if (status == 401 || status == 403) return "check OTEL_EXPORTER_OTLP_HEADERS";
  if (status == 404 || status == 405)
    return "check the address, and that a Collector has a pipeline for profiles";
  return "see the server's log";
}

// `is_passing` says whether the same request may work later.
static enum send_result try_once(struct sender *sender, bool *is_passing, struct error *error) {
  long status = 0;
  buffer_clear(&sender->reply);
  *sender->failure = '\0';
  CURLcode code = sender->curl.easy_perform(sender->handle);
  if (code) {
    bool is_of_trust = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    *is_passing = !is_of_trust && code != CURLE_SSL_CERTPROBLEM && code != CURLE_URL_MALFORMAT &&
                  code != CURLE_UNSUPPORTED_PROTOCOL;
    error_set(error, "cannot send to %s: %s; %s", sender->address,
              *sender->failure ? sender->failure : sender->curl.easy_strerror(code),
              is_of_trust
                  ? "name the certificate of its authority in OTEL_EXPORTER_OTLP_CERTIFICATE"
                  : "check the address and the server");
    return SEND_FAILED;
  }
  sender->curl.easy_getinfo(sender->handle, CURLINFO_RESPONSE_CODE, &status);
  *is_passing = status == 429 || status == 502 || status == 503 || status == 504;
  if (status / 100 == 2) return read_success(sender, error);
  AUTO_BUFFER struct buffer text = {0};
  error_set(error, "%s answers %ld%s; %s", sender->address, status,
            read_message(sender, cursor_over(sender->reply.data, sender->reply.size), &text),
            remedy_for(status));
  return status == 413                    ? SEND_TOO_LARGE
         : status == 400 || status == 422 ? SEND_REJECTED
                                          : SEND_FAILED;
}

// The waits vary, so that the machines of a fleet do not all come back at once.
static uint64_t choose_wait_ms(const struct sender *sender, uint32_t usual_ms) {
  curl_off_t asked_s = 0;
  sender->curl.easy_getinfo(sender->handle, CURLINFO_RETRY_AFTER, &asked_s);
  uint64_t own_ms = usual_ms - arc4random_uniform(usual_ms / 4),
           asked_ms = 1000 * MIN(MAX(asked_s, 0), LONGEST_ASKED_WAIT_S);
  return MAX(own_ms, asked_ms);
}

enum send_result sender_send(struct sender *sender, const struct buffer *request,
                             struct error *error) {
  if (!set_body(sender, request)) return error_out_of_memory(error), SEND_FAILED;
  uint64_t started_ns = clock_ns(CLOCK_MONOTONIC);
  for (uint32_t usual_ms = FIRST_WAIT_MS;; usual_ms = MIN(2 * usual_ms, LONGEST_WAIT_MS)) {
    bool is_passing;
    enum send_result result = try_once(sender, &is_passing, error);
    if (!is_passing && usual_ms > FIRST_WAIT_MS && result != SEND_FAILED)
      log_line("the server answers again");
    uint64_t wait_ms = is_passing ? choose_wait_ms(sender, usual_ms) : 0;
    if (!is_passing ||
        (clock_ns(CLOCK_MONOTONIC) - started_ns) / NS_PER_MS + wait_ms > sender->settings->retry_ms)
      return result;
    if (usual_ms == FIRST_WAIT_MS) log_line("warning: %s. Trying again", error->message);
    struct timespec wait = {(time_t)(wait_ms / 1000), (long)(wait_ms % 1000 * NS_PER_MS)};
    TEMP_FAILURE_RETRY(nanosleep(&wait, &wait));
  }
}
