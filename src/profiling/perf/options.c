#include "src/profiling/perf/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "src/base/text.h"
#include "src/profiling/helper/protocol.h"

// Whatever part of a wrapped buffer survives, at most this much of it is unreadable.
enum { DEFAULT_RESTART_BYTES = 256 * 1024, DEFAULT_RESTART_MS = 5000 };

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

static bool take_switch(struct word word, bool *is_on, struct error *error) {
  static const char *const values[] = {"off", "on", "false", "true", "0", "1"};
  for (size_t i = 0; i < COUNT_OF(values); i++) {
    *is_on = i % 2;
    if (!strcmp(word.value, values[i])) return true;
  }
  return error_set(error, "legacy_config: %s=%.80s is not valid; give on or off", word.key,
                   word.value);
}

char *perf_options_cgroup_pattern(const char *path) {
  static const char *const mounts[] = {"/sys/fs/cgroup/unified/", "/sys/fs/cgroup/"};
  for (size_t i = 0; i < COUNT_OF(mounts); i++) {
    if (text_starts_with(path, mounts[i])) path += strlen(mounts[i]) - 1;
  }
  int length = (int)strlen(path);
  while (length && path[length - 1] == '/') length--;
  // A name with no leading slash may be anywhere in the hierarchy.
  const char *prefix = !length ? "*" : *path == '/' ? "" : "*/";
  char *pattern;
  return asprintf(&pattern, "%s%.*s", prefix, length, path) < 0 ? NULL : pattern;
}

static bool take_cgroup(struct perf_options *options, const char *path, struct error *error) {
  if (options->cgroup || !*path) {
    return error_set(error, "legacy_config: give cgroup once, with a path or a unit's name");
  }
  options->cgroup = perf_options_cgroup_pattern(path);
  return options->cgroup || error_out_of_memory(error);
}

static bool take_folder(struct perf_options *options, const char *path, struct error *error) {
  char *joined;
  if (*path != '/') {
    return error_set(error, "legacy_config: symbol_dir=%.200s is relative; give an absolute path",
                     path);
  }
  if (strlen(options->symbol_folders) + strlen(path) + 2 > MAX_SYMBOL_FOLDERS_BYTES) {
    return error_set(error, "legacy_config: the symbol_dir paths pass %d bytes; give fewer",
                     MAX_SYMBOL_FOLDERS_BYTES);
  }
  if (asprintf(&joined, "%s%s:", options->symbol_folders, path) < 0)
    return error_out_of_memory(error);
  free(options->symbol_folders);
  options->symbol_folders = joined;
  return true;
}

static bool take_word(struct perf_options *options, struct word word, struct error *error) {
  uint64_t number = 0;
  if (!strcmp(word.key, "cgroup")) return take_cgroup(options, word.value, error);
  if (!strcmp(word.key, "symbol_dir")) return take_folder(options, word.value, error);
  if (!strcmp(word.key, "inline_frames")) return take_switch(word, &options->inline_frames, error);
  if (!strcmp(word.key, "off_cpu")) return take_switch(word, &options->off_cpu, error);
  if (!strcmp(word.key, "restart_ms")) {
    return take_number(word, 0, UINT32_MAX, &options->restart_ms, error);
  }
  if (!strcmp(word.key, "restart_kb")) {
    if (!take_number(word, 0, UINT32_MAX, &number, error)) return false;
    options->restart_bytes = number * KIB;
    return true;
  }
  if (!strcmp(word.key, "stack_bytes")) {
    if (!take_number(word, 64, 64 * KIB, &number, error)) return false;
    options->stack_bytes = MIN(roundup(number, 8), MAX_STACK_BYTES);
    return true;
  }
  if (!strcmp(word.key, "descendants_of")) {
    return take_number(word, 1, INT32_MAX, &number, error) &&
           (VECTOR_PUSH(&options->ancestors, (int32_t)number) || error_out_of_memory(error));
  }
  return error_set(error,
                   "legacy_config: there is no option '%.80s'; use stack_bytes, cgroup, "
                   "descendants_of, symbol_dir, inline_frames, restart_kb, restart_ms or off_cpu",
                   word.key);
}

// Copies a word, in which a backslash or quotes protect spaces. Null if a quote is left open.
static const char *copy_word(const char *text, char *word) {
  char quote = 0;
  for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
    if (*text == quote) {
      quote = 0;
    } else if (!quote && (*text == '"' || *text == '\'')) {
      quote = *text;
    } else {
      text += *text == '\\' && text[1];
      *word++ = *text;
    }
  }
  *word = '\0';
  return quote ? NULL : text;
}

bool perf_options_parse(struct perf_options *options, const char *text, struct error *error) {
  *options = (struct perf_options){.symbol_folders = strdup(""),
                                   .inline_frames = true,
                                   .restart_bytes = DEFAULT_RESTART_BYTES,
                                   .restart_ms = DEFAULT_RESTART_MS};
  char word[MAX_OPTIONS_BYTES + 1];
  if (!options->symbol_folders) return error_out_of_memory(error);
  if (text && strlen(text) > MAX_OPTIONS_BYTES) {
    return error_set(error, "legacy_config is over %d bytes; shorten it", MAX_OPTIONS_BYTES);
  }
  while (text && *(text += strspn(text, " \t\r\n\v\f"))) {
    text = copy_word(text, word);
    if (!text) return error_set(error, "legacy_config: a quote is left open; close it");
    char *equals = strchr(word, '=');
    if (!equals)
      return error_set(error, "legacy_config: '%.80s' has no value; write key=value", word);
    *equals = '\0';
    if (!take_word(options, (struct word){word, equals + 1}, error)) return false;
  }
  return true;
}

void perf_options_deinit(struct perf_options *options) {
  free(options->cgroup);
  free(options->symbol_folders);
  VECTOR_FREE(&options->ancestors);
}
