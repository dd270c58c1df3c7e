#include "src/profiling/perf/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "src/base/text.h"

// Whatever part of a wrapped buffer survives, at most this much of it is unreadable.
enum { DEFAULT_RESTART_BYTES = 256 * 1024, DEFAULT_RESTART_MS = 5000 };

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

char *perf_options_cgroup_pattern(const char *path) {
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

static bool take_cgroup(struct perf_options *options, const char *path, struct error *error) {
  if (options->cgroup || !*path)
    return error_set(error, "legacy_config: give cgroup once, with a path or a unit's name");
  options->cgroup = perf_options_cgroup_pattern(path);
  return options->cgroup || error_out_of_memory(error);
}

static bool add_folders(struct perf_options *options, const char *paths, const char *end,
                        struct error *error) {
  size_t used = strlen(options->symbol_folders), room = sizeof options->symbol_folders - used;
  return (size_t)snprintf(options->symbol_folders + used, room, "%s%s", paths, end) < room ||
         error_set(error, "legacy_config: the symbol_dir paths pass %d bytes; give fewer",
                   MAX_SYMBOL_FOLDERS_BYTES);
}

static bool take_folder(struct perf_options *options, const char *path, struct error *error) {
  if (*path == '/') return add_folders(options, path, ":", error);
  return error_set(error, "legacy_config: symbol_dir=%.200s is relative; give an absolute path",
                   path);
}

static bool take_capture(struct perf_options *options, const char *name, struct error *error) {
  for (size_t i = 0; capture_method_names[i]; i++) {
    options->capture = CAPTURE_AUTO + i;
    if (!strcmp(name, capture_method_names[i])) return true;
  }
  return error_set(error, "legacy_config: capture=%.80s is not valid; give auto, bpf, perf or stop",
                   name);
}

static bool take_word(struct perf_options *options, struct word word, struct error *error) {
  uint64_t number = 0;
  if (!strcmp(word.key, "capture")) return take_capture(options, word.value, error);
  if (!strcmp(word.key, "cgroup")) return take_cgroup(options, word.value, error);
  if (!strcmp(word.key, "symbol_dir")) return take_folder(options, word.value, error);
  if (!strcmp(word.key, "inline_frames"))
    return take_switch(word, false, &options->hides_inlined, error);
  if (!strcmp(word.key, "runtimes"))
    return take_switch(word, false, &options->hides_runtimes, error);
  if (!strcmp(word.key, "off_cpu")) return take_switch(word, true, &options->off_cpu, error);
  if (!strcmp(word.key, "wall")) return take_switch(word, true, &options->wall, error);
  if (!strcmp(word.key, "restart_ms"))
    return take_number(word, 0, UINT32_MAX, &options->restart_ms, error);
  if (!strcmp(word.key, "restart_kb")) {
    if (!take_number(word, 0, UINT32_MAX, &number, error)) return false;
    options->restart_bytes = number * KIB;
    return true;
  }
  if (!strcmp(word.key, "stack_bytes")) {
    if (!take_number(word, MIN_STACK_OPTION, MAX_STACK_OPTION, &number, error)) return false;
    options->stack_bytes = number;
    return true;
  }
  if (!strcmp(word.key, "descendants_of")) {
    return take_number(word, 1, INT32_MAX, &number, error) &&
           (VECTOR_PUSH(&options->ancestors, (int32_t)number) || error_out_of_memory(error));
  }
  return error_set(error,
                   "legacy_config: there is no option '%.80s'; use capture, stack_bytes, cgroup, "
                   "descendants_of, symbol_dir, inline_frames, runtimes, "
                   "restart_kb, restart_ms, off_cpu or wall",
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
  *options = (struct perf_options){.restart_bytes = DEFAULT_RESTART_BYTES,
                                   .restart_ms = DEFAULT_RESTART_MS};
  char word[MAX_OPTIONS_BYTES + 1];
  if (text && strlen(text) > MAX_OPTIONS_BYTES)
    return error_set(error, "legacy_config is over %d bytes; shorten it", MAX_OPTIONS_BYTES);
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

bool perf_options_override(struct perf_options *options, const struct perf_options *flags,
                           struct error *error) {
  options->stack_bytes = flags->stack_bytes ?: options->stack_bytes;
  options->capture = flags->capture ?: options->capture;
  options->hides_inlined |= flags->hides_inlined;
  options->hides_runtimes |= flags->hides_runtimes;
  options->off_cpu |= flags->off_cpu;
  options->wall |= flags->wall;
  return add_folders(options, flags->symbol_folders, "", error);
}

void perf_options_deinit(struct perf_options *options) {
  free(options->cgroup);
  VECTOR_FREE(&options->ancestors);
}
