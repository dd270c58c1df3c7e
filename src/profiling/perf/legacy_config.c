#include "src/profiling/perf/legacy_config.h"

#include <inttypes.h>
#include <stdio.h>

#include "src/base/text.h"
#include "src/base/words.h"

const char *const capture_method_names[] = {"auto", "bpf", "perf", "stop", NULL};

struct word {
  const char *key;
  const char *value;
};

static bool take_number(struct word word, uint64_t lowest, uint64_t highest, uint64_t *number,
                        struct error *error) {
  if (text_to_number(word.value, number) && *number >= lowest && *number <= highest) return true;
  return error_set(
      error, "legacy_config: %s=%.80s is not valid; give a number from %" PRIu64 " to %" PRIu64,
      word.key, word.value, lowest, highest);
}

// Sets the flag to whether the word has the value `when`.
static bool take_switch(struct word word, bool when, bool *flag, struct error *error) {
  static const char *const values[] = {"off", "on", "false", "true", "0", "1"};
  for (size_t i = 0; i < COUNT_OF(values); i++) {
    *flag = i % 2 == when;
    if (!strcmp(word.value, values[i])) return true;
  }
  return error_set(error, "legacy_config: %s=%.80s is not valid; give on or off", word.key,
                   word.value);
}

char *legacy_config_cgroup_glob(const char *path) {
  static const char *const mounts[] = {"/sys/fs/cgroup/unified/", "/sys/fs/cgroup/"};
  for (size_t i = 0; i < COUNT_OF(mounts); i++)
    if (text_starts_with(path, mounts[i])) path += strlen(mounts[i]) - 1;
  int length = (int)strlen(path);
  while (length && path[length - 1] == '/') length--;
  // A name with no leading slash may be anywhere in the hierarchy.
  const char *prefix = !length ? "*" : *path == '/' ? "" : "*/";
  char *pattern;
  return asprintf(&pattern, "%s%.*s", prefix, length, path) < 0 ? NULL : pattern;
}

static bool take_cgroup(struct event_config *config, const char *path, struct error *error) {
  if (config->cgroup_glob || !*path)
    return error_set(error, "legacy_config: give cgroup once, with a path or a unit's name");
  config->cgroup_glob = legacy_config_cgroup_glob(path);
  return config->cgroup_glob || error_out_of_memory(error);
}

static bool add_folders(struct event_config *config, const char *paths, const char *end,
                        struct error *error) {
  size_t used = strlen(config->frames.symbol_folders),
         room = sizeof config->frames.symbol_folders - used;
  return (size_t)snprintf(config->frames.symbol_folders + used, room, "%s%s", paths, end) < room ||
         error_set(error, "legacy_config: the symbol_dir paths pass %d bytes; give fewer",
                   MAX_SYMBOL_FOLDERS_BYTES);
}

static bool take_folder(struct event_config *config, const char *path, struct error *error) {
  if (*path == '/') return add_folders(config, path, ":", error);
  return error_set(error, "legacy_config: symbol_dir=%.200s is relative; give an absolute path",
                   path);
}

static bool take_capture(struct event_config *config, const char *name, struct error *error) {
  for (size_t i = 0; capture_method_names[i]; i++) {
    config->capture.method = CAPTURE_AUTO + i;
    if (!strcmp(name, capture_method_names[i])) return true;
  }
  return error_set(error, "legacy_config: capture=%.80s is not valid; give auto, bpf, perf or stop",
                   name);
}

static bool take_word(struct event_config *config, struct word word, struct error *error) {
  uint64_t number = 0;
  if (!strcmp(word.key, "capture")) return take_capture(config, word.value, error);
  if (!strcmp(word.key, "cgroup")) return take_cgroup(config, word.value, error);
  if (!strcmp(word.key, "label")) return labels_add(&config->labels, word.value, error);
  if (!strcmp(word.key, "symbol_dir")) return take_folder(config, word.value, error);
  if (!strcmp(word.key, "inline_frames"))
    return take_switch(word, false, &config->frames.hides_inlined, error);
  if (!strcmp(word.key, "runtimes"))
    return take_switch(word, false, &config->frames.hides_runtimes, error);
  if (!strcmp(word.key, "tasks"))
    return take_switch(word, false, &config->frames.hides_tasks, error);
  if (!strcmp(word.key, "off_cpu")) return take_switch(word, true, &config->capture.off_cpu, error);
  if (!strcmp(word.key, "wall")) return take_switch(word, true, &config->capture.wall, error);
  if (!strcmp(word.key, "restart_ms"))
    return take_number(word, 0, UINT32_MAX, &config->restart_ms, error);
  if (!strcmp(word.key, "restart_kb")) {
    if (!take_number(word, 0, UINT32_MAX, &number, error)) return false;
    config->restart_bytes = number * KIB;
    return true;
  }
  if (!strcmp(word.key, "stack_bytes")) {
    if (!take_number(word, MIN_STACK_OPTION, MAX_STACK_OPTION, &number, error)) return false;
    config->capture.stack_bytes = number;
    return true;
  }
  if (!strcmp(word.key, "descendants_of")) {
    return take_number(word, 1, INT32_MAX, &number, error) &&
           (VECTOR_PUSH(&config->ancestors, (int32_t)number) || error_out_of_memory(error));
  }
  return error_set(error,
                   "legacy_config: there is no option '%.80s'; use capture, stack_bytes, cgroup, "
                   "descendants_of, symbol_dir, label, inline_frames, runtimes, tasks, "
                   "restart_kb, restart_ms, off_cpu or wall",
                   word.key);
}

bool legacy_config_parse(struct event_config *config, const char *text, struct error *error) {
  char word[MAX_OPTIONS_BYTES + 1];
  if (text && strlen(text) > MAX_OPTIONS_BYTES)
    return error_set(error, "legacy_config is over %d bytes; shorten it", MAX_OPTIONS_BYTES);
  while (text && *(text += strspn(text, WHITE_SPACE))) {
    text = words_copy(text, WHITE_SPACE, word);
    if (!text) return error_set(error, "legacy_config: a quote is left open; close it");
    char *equals = strchr(word, '=');
    if (!equals)
      return error_set(error, "legacy_config: '%.80s' has no value; write key=value", word);
    *equals = '\0';
    if (!take_word(config, (struct word){word, equals + 1}, error)) return false;
  }
  return true;
}

bool legacy_config_override(struct event_config *config, const struct event_config *overrides,
                            struct error *error) {
  config->capture.stack_bytes = overrides->capture.stack_bytes ?: config->capture.stack_bytes;
  config->capture.method = overrides->capture.method ?: config->capture.method;
  config->frames.hides_inlined |= overrides->frames.hides_inlined;
  config->frames.hides_runtimes |= overrides->frames.hides_runtimes;
  config->frames.hides_tasks |= overrides->frames.hides_tasks;
  config->capture.off_cpu |= overrides->capture.off_cpu;
  config->capture.wall |= overrides->capture.wall;
  for (size_t i = 0; i < overrides->labels.count; i++)
    if (!labels_add(&config->labels, overrides->labels.items[i], error)) return false;
  return add_folders(config, overrides->frames.symbol_folders, "", error);
}
