#include "src/config/text_config.h"

#include "protos/session.pb-c.h"
#include "src/tracing/wire.h"
#include "test/unit/unit.h"

static bool encode(const char *text, struct buffer *out, struct error *error) {
  return text_config_encode(text, strlen(text), "f", out, error);
}

TEST(every_spelling_gives_the_same_bytes) {
  const char *texts[] = {
      "duration_ms: 16 data_sources { config { name: \"a\xc3\xa9\" } } buffers { fill_policy: "
      "DISCARD }",
      "duration_ms:0x10,data_sources:[<config:{name:'a' \"\\303\\xa9\";}>];buffers<fill_policy:2>",
      "\xef\xbb\xbf# c\rduration_ms: 020 data_sources { config { name: 'a\\u00e9' [x.y] { z: "
      "[1.5f, -inf] } } }\n"
      "producers: [] buffers { fill_policy: DISCARD } #"};
  AUTO_BUFFER struct buffer first = {0};
  struct error error;
  assert_true(encode(texts[0], &first, &error));
  AUTO_MESSAGE Pb__TraceConfig *config = pb__trace_config__unpack(NULL, first.size, first.data);
  assert_string_equal(config->data_sources[0]->config->name, "a\xc3\xa9");
  for (size_t i = 1; i < COUNT_OF(texts); i++) {
    AUTO_BUFFER struct buffer other = {0};
    assert_true(encode(texts[i], &other, &error));
    assert_int_equal(other.size, first.size);
    assert_memory_equal(other.data, first.data, first.size);
  }
}

TEST(an_error_has_its_place_and_its_remedy) {
  const char *cases[][2] = {
      {"\r\n  duraton_ms: 1",
       "f:2:3: TraceConfig has no field 'duraton_ms'; did you mean 'duration_ms'?"},
      {"duration_ms: 4294967296", "f:1:14: duration_ms is '4294967296'; give a whole number"},
      {"duration_ms: 1 duration_ms: 1", "f:1:16: duration_ms is given twice"},
      {"buffers { fill_policy: DISCRAD }", "did you mean 'DISCARD'?"},
      {"output_path: \"a\nb\"", "f:1:14: this string does not end"},
      {"output_path: \xe2\x80\x9c", "plain quotes"},
      {"// note", "# for a comment"},
      {"data_sources { config { perf_event_config { timebase { period: 1 frequency: 2 } } } }",
       "frequency and period"},
      {"data_sources { config { perf_event_confg { } } }", "did you mean 'perf_event_config'?"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    AUTO_BUFFER struct buffer out = {0};
    struct error error;
    assert_false(encode(cases[i][0], &out, &error));
    assert_contains(error.message, cases[i][1]);
  }
}
