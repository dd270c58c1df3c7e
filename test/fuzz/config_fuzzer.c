// An encoded DataSourceConfig, as far as the attributes of its events.
#include "src/profiling/capture/perf/event_attrs.h"
#include "src/profiling/memory/heap_config.h"
#include "src/profiling/perf/event_config.h"
#include "src/tracing/wire.h"
#include "test/fuzz/fuzzer.h"

static void plan(struct event_config *config) {
  struct error error;
  VECTOR_EACH (spec, &config->capture.events) {
    if (!event_spec_resolve(spec, &error))
      return (void)capture_config_word_error(&config->capture, &error);
  }
  struct event_plan events = {.config = &config->capture};
  event_attrs_plan(&events, 2, 8 * MIB);
  event_attrs_for_counting(&events, 0);
  AUTO_BUFFER struct buffer defaults = {0};
  event_config_pack_defaults(config, &defaults);
  scope_judge(
      &config->scope,
      &(struct scope_facts){7, &(struct buffer){.data = (uint8_t *)"/bin/sh", .size = 8}, false});
}

FUZZ() {
  AUTO_MESSAGE Pb__DataSourceConfig *source = pb__data_source_config__unpack(NULL, in.left, in.at);
  struct event_config config = {0};
  struct error error;
  if (source && event_config_parse(&config, source, NULL, 1, &error)) plan(&config);
  event_config_deinit(&config);
  struct heap_config heap = {0};
  if (source && heap_config_parse(&heap, source, &error)) heap_config_names(&heap, 7, "/bin/sh@1");
  heap_config_deinit(&heap);
}
