#include "src/profiling/memory/heap_config.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/base/words.h"

enum {
  MIN_RING_BYTES = 8192,
  MAX_RING_BYTES = 256 * 1024 * 1024,  // The largest power of two under Perfetto's limit.
  MAX_WARNING_BYTES = 4096,
};

static void warn_of_other_fields(struct heap_config *config) {
  static const char *const names[] = {[7] = "skip_symbol_prefix",
                                      [15] = "min_anonymous_memory_kb",
                                      [18] = "disable_fork_teardown",
                                      [19] = "disable_vfork_detection",
                                      [20] = "heaps",
                                      [21] = "all_heaps",
                                      [22] = "heap_sampling_intervals",
                                      [23] = "stream_allocations",
                                      [24] = "adaptive_sampling_shmem_threshold",
                                      [25] = "adaptive_sampling_max_sampling_interval_bytes",
                                      [26] = "target_installed_by",
                                      [27] = "exclude_heaps"};
  const ProtobufCMessage *message = &config->message->base;
  AUTO_BUFFER struct buffer text = {0};
  for (unsigned i = 0; i < message->n_unknown_fields && config->warnings.size < MAX_WARNING_BYTES;
       i++) {
    uint32_t number = message->unknown_fields[i].tag;
    if (i && number == message->unknown_fields[i - 1].tag) continue;
    buffer_append_string(
        &config->warnings,
        number < COUNT_OF(names) && names[number]
            ? buffer_format(&text, "ignoring %s, which this heapprofd does not have", names[number])
            : buffer_format(
                  &text,
                  "ignoring field number %u of heapprofd_config, which this version does not know",
                  number));
  }
}

static bool parse_ring(struct heap_config *config, struct error *error) {
  uint64_t bytes = config->message->shmem_size_bytes ?: DEFAULT_RING_BYTES;
  if (bytes > MAX_RING_BYTES)
    buffer_append_string(&config->warnings,
                         "using 256 MiB for shmem_size_bytes, which is the limit");
  config->ring_bytes = MIN(bytes, MAX_RING_BYTES);
  return (config->ring_bytes >= MIN_RING_BYTES && powerof2(config->ring_bytes)) ||
         error_set(error,
                   "shmem_size_bytes is %" PRIu64
                   "; give a power of two from %d up, or leave it out",
                   bytes, MIN_RING_BYTES);
}

static void parse_dumps(struct heap_config *config) {
  const Pb__ContinuousDumpConfig *dumps = config->message->continuous_dump_config;
  if (!dumps || !dumps->dump_interval_ms) return;
  if (config->dumps_at_peak) {
    buffer_append_string(&config->warnings,
                         "ignoring continuous_dump_config, since dump_at_max writes one dump");
    return;
  }
  config->dump_phase_ms = dumps->dump_phase_ms;
  config->dump_interval_ms = MAX(dumps->dump_interval_ms, MIN_DUMP_INTERVAL_MS);
}

static bool parse_options(struct heap_config *config, const char *text, struct error *error) {
  AUTO_FREE char *word = strdup(text);
  if (!word) return error_out_of_memory(error);
  bool has_others = false;
  while (text && *(text += strspn(text, WHITE_SPACE))) {
    text = words_copy(text, WHITE_SPACE, word);
    if (text && text_starts_with(word, "label=")) {
      if (!labels_add(&config->labels, word + strlen("label="), error)) return false;
    } else if (!strcmp(word, "runtimes=off")) {
      config->frames.hides_runtimes = true;
    } else {
      has_others |= strcmp(word, "runtimes=on") != 0;
    }
  }
  if (has_others)
    buffer_append_string(&config->warnings,
                         "ignoring legacy_config, whose options are for linux.perf but for "
                         "runtimes=off and label");
  return true;
}

bool heap_config_parse(struct heap_config *config, const Pb__DataSourceConfig *source,
                       struct error *error) {
  const Pb__HeapprofdConfig *message = config->message = pb__heapprofd_config__unpack(
      NULL, source->heapprofd_config.len, source->heapprofd_config.data);
  if (!message)
    return error_set(error, "heapprofd_config cannot be decoded; encode it with Perfetto's schema");
  if (!message->all && !message->n_pid && !message->n_process_cmdline)
    return error_set(error, "heapprofd_config has no target; set pid, process_cmdline or all");
  if (message->no_startup && message->no_running)
    return error_set(error, "no_startup and no_running together leave no process; remove one");
  config->pids = message->pid;
  config->pid_count = message->n_pid;
  config->programs = (struct pattern_list){message->process_cmdline, message->n_process_cmdline};
  config->wants_all = message->all;
  config->skips_running = message->no_running;
  config->skips_new = message->no_startup;
  config->waits_for_room = message->block_client;
  config->wait_timeout_us = message->block_client_timeout_us;
  config->dumps_at_peak = message->dump_at_max;
  config->max_memory_kb = message->max_heapprofd_memory_kb;
  config->max_cpu_seconds = message->max_heapprofd_cpu_secs;
  config->interval_bytes = message->sampling_interval_bytes ?: DEFAULT_INTERVAL_BYTES;
  if (config->interval_bytes > MAX_INTERVAL_BYTES)
    return error_set(error, "sampling_interval_bytes is over 2^40; lower it");
  if (!parse_options(config, source->legacy_config ?: "", error)) return false;
  warn_of_other_fields(config);
  parse_dumps(config);
  return parse_ring(config, error);
}

void heap_config_deinit(struct heap_config *config) {
  pb__heapprofd_config__free_unpacked(config->message, NULL);
  buffer_deinit(&config->warnings);
}

// Without a wildcard, both sides lose their folders and whatever follows an @.
static bool matches(const char *pattern, const char *program) {
  const char *name = text_last_path_part(program);
  if (strchr(pattern, '*')) return scope_glob_matches(pattern, program);
  pattern = text_last_path_part(pattern);
  size_t length = strcspn(pattern, "@");
  return length == strcspn(name, "@") && !strncmp(pattern, name, length);
}

bool heap_config_names(const struct heap_config *config, pid_t pid, const char *program) {
  for (size_t i = 0; i < config->pid_count; i++)
    if (config->pids[i] == (uint64_t)pid) return true;
  for (size_t i = 0; *program && i < config->programs.count; i++)
    if (matches(config->programs.items[i], program)) return true;
  return false;
}
