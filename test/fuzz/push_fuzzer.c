// An address, a list of headers and a trace, into requests of OTLP.
#include "src/push/request.h"
#include "src/report/read/packet_reader.h"
#include "test/fuzz/fuzzer.h"

static void encode(const struct profile *profile, const struct push_settings *settings) {
  AUTO_VECTOR request_order order = {0};
  AUTO_BUFFER struct buffer request = {0};
  request_order_init(&order, profile);
  for (size_t position = 0; position < order.count;)
    request_encode(&request, profile, &order, &position, (struct request_limits){50, 4096},
                   settings);
}

FUZZ() {
  struct push_settings settings = {.to = cursor_string(&in), .sends_command_lines = true};
  struct profile profile = {0};
  struct packet_reader reader = {&profile, .options = {.by_thread = true}};
  struct error error;
  const char *pairs = cursor_string(&in);
  AUTO_FREE char *reply = strdup(pairs);
  setenv("OTEL_EXPORTER_OTLP_HEADERS", pairs, 1);
  setenv("OTEL_RESOURCE_ATTRIBUTES", pairs, 1);
  if (reply && push_settings_finish(&settings, &error)) {
    push_settings_hide_secrets(&settings, reply);
    trace_stream_visit(in, packet_reader_visit, &reader);
    encode(&profile, &settings);
  }
  packet_reader_deinit(&reader);
  profile_deinit(&profile);
  push_settings_deinit(&settings);
}
