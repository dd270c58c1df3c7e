#include "src/profiling/runtimes/script/function_store.h"

#include "src/base/clock.h"
#include "src/profiling/modules/source_function.h"

#define MAX_BYTES (64 * MIB)
#define IDLE_NS (5 * NS_PER_S)

struct script_function {
  struct source_function source;  // Has locations by their line.
  uint64_t used_at_ns;
  size_t bytes;
};

static uint64_t key_of(const struct script_reading *reading, uint64_t fingerprint) {
  return fingerprint ^ hash_mix(reading->process_serial);
}

static void take_part(struct cursor *chain, char text[SCRIPT_MAX_TEXT_BYTES + 1]) {
  struct script_record head;
  cursor_read(chain, &head, sizeof head);
  size_t size = (uint32_t)head.number;
  chain->failed |= head.kind != SCRIPT_PART || size > SCRIPT_MAX_TEXT_BYTES;
  const void *bytes = cursor_take(chain, roundup(size, 8));
  *(bytes ? (char *)mempcpy(text, bytes, size) : text) = '\0';
}

void script_functions_add(const struct script_reading *reading, struct script_record head,
                          struct cursor *chain) {
  struct script_functions *functions = reading->functions;
  char texts[SCRIPT_PART_COUNT][SCRIPT_MAX_TEXT_BYTES + 1];
  const char *parts[SCRIPT_PART_COUNT];
  for (int i = 0; i < SCRIPT_PART_COUNT; i++) {
    take_part(chain, texts[i]);
    parts[i] = texts[i];
  }
  uint64_t key = key_of(reading, head.value);
  if (chain->failed || hash_map_get(&functions->by_key, key) || functions->bytes > MAX_BYTES)
    return;
  struct script_function *function = malloc(sizeof *function);
  if (!function || !hash_map_put(&functions->by_key, key, function)) {
    free(function);
    return;
  }
  AUTO_BUFFER struct buffer scratch = {0};
  const char *name = reading->make_name(parts, head.number, &scratch);
  const char *file = *parts[SCRIPT_FILE] ? parts[SCRIPT_FILE] : reading->native_file;
  *function = (struct script_function){
      source_function_define(&reading->context->definitions, name, file), reading->context->now_ns,
      sizeof *function + strlen(name) + 2 * strlen(file)};
  functions->bytes += function->bytes;
}

uint32_t script_functions_locate(const struct script_reading *reading, struct script_record frame) {
  struct script_function *function =
      hash_map_get(&reading->functions->by_key, key_of(reading, frame.value));
  if (!function) return 0;
  uint32_t line = MAX(frame.number, 0),
           location = hash_map_get_id(&function->source.locations, line);
  function->used_at_ns = reading->context->now_ns;
  if (location || reading->functions->bytes > 2 * MAX_BYTES) return location;
  function->bytes += BYTES_PER_RULE;
  reading->functions->bytes += BYTES_PER_RULE;
  return source_function_locate(&function->source, &reading->context->definitions, line, line,
                                ROLE_INTERPRETED);
}

struct dropping {
  struct script_functions *functions;
  struct definition_writer *definitions;
  uint64_t before_ns;
};

static bool drop_if_idle(void *value, void *untyped) {
  struct script_function *function = value;
  const struct dropping *dropping = untyped;
  bool is_idle = function->used_at_ns < dropping->before_ns;
  if (!is_idle) return false;
  dropping->functions->bytes -= function->bytes;
  source_function_retire(&function->source, dropping->definitions);
  free(function);
  return true;
}

// Idleness counts up to the last sweep, so that a long wait for this batch is none.
void script_functions_sweep(struct script_functions *functions, struct module_context *context) {
  uint64_t last_ns = functions->swept_at_ns;
  if (context->now_ns - last_ns < NS_PER_S) return;
  functions->swept_at_ns = context->now_ns;
  hash_map_remove_if(
      &functions->by_key, drop_if_idle,
      &(struct dropping){functions, &context->definitions, last_ns - MIN(IDLE_NS, last_ns)});
}

void script_functions_clear(struct script_functions *functions, struct module_context *context) {
  hash_map_remove_if(&functions->by_key, drop_if_idle,
                     &(struct dropping){functions, &context->definitions, UINT64_MAX});
  hash_map_deinit(&functions->by_key);
}
