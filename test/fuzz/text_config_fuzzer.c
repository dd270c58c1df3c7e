// A session config as text. What the reader accepts must decode.
#include "protos/session.pb-c.h"
#include "src/config/text_config.h"
#include "src/tracing/wire.h"
#include "test/fuzz/fuzzer.h"

FUZZ() {
  AUTO_FREE char *text = fuzz_text(in);
  AUTO_BUFFER struct buffer encoded = {0};
  struct error error;
  if (!text_config_encode(text, in.left, "f", &encoded, &error)) return;
  AUTO_MESSAGE Pb__TraceConfig *config = pb__trace_config__unpack(NULL, encoded.size, encoded.data);
  if (!config) abort();
}
