#include "src/session/stop_choice.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "src/base/file.h"
#include "src/base/text.h"
#include "src/cli/options/flag_words.h"
#include "src/profiling/capture/bpf/program.h"
#include "src/profiling/capture/perf/trial.h"
#include "src/profiling/capture/ptrace/stop_capture.h"
#include "src/profiling/capture/ptrace/trace_access.h"
#include "src/profiling/process/family.h"

static bool names_python(const char *path) {
  return !fnmatch("?(lib)python?([23]*)", text_last_path_part(path), FNM_EXTMATCH);
}

static bool has_python_word(const char *text) {
  AUTO_FREE char *copy = strdup(text);
  for (char *rest = copy, *word; (word = strsep(&rest, " \t\n;&|(!"));)
    if (names_python(word)) return true;
  return false;
}

// As execvp finds it.
static bool is_python_script(const char *name) {
  AUTO_FREE char *folders = strdup(strchr(name, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin");
  AUTO_BUFFER struct buffer path = {0}, start = {0};
  for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
    if (access(buffer_format(&path, "%s%s%s", folder, *folder ? "/" : "", name), X_OK)) continue;
    AUTO_CLOSE int fd = open((char *)path.data, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char *text = fd >= 0 && file_read_fd(&start, 256, fd) ? (char *)start.data : "";
    return text_starts_with(text, "#!") && has_python_word(strsep(&text, "\n"));
  }
  return false;
}

static void note_if_python(void *is_found, const struct mapping_report *mapping) {
  *(bool *)is_found |= names_python(mapping->path);
}

// A command's words show it also behind a wrapper, such as env, timeout or sh -c.
static bool runs_python(const struct record_options *options, const pid_vector *processes) {
  bool is_found = false;
  VECTOR_EACH (pid, processes)
    if (!is_found) proc_read_mappings(&(struct proc){0}, *pid, note_if_python, &is_found);
  for (char **word = options->pids.count ? NULL : options->command; word && *word && !is_found;
       word++)
    is_found = has_python_word(*word) || is_python_script(*word);
  return is_found;
}

static bool may_trace(const struct record_options *options, struct error *error) {
  VECTOR_EACH (pid, &options->pids)
    if (!trace_access_check(*pid, error)) return false;
  return options->pids.count || trace_access_check_children(error);
}

static bool is_slow_enough(const struct capture_config *config) {
  return config->off_cpu || capture_config_period_ns(config) >= NS_PER_S / STOP_MAX_FREQUENCY;
}

static bool can_serve(const struct record_options *options, const struct capture_config *config) {
  return config->method <= CAPTURE_AUTO && (options->command || options->pids.count) &&
         !options->patterns.count && !options->cgroup && !options->wants_all &&
         !options->wants_inherit && !config->ring_pages && !stop_capture_find_obstacle(config);
}

static void count_thread(void *count, pid_t tid UNUSED) { ++*(size_t *)count; }

// For a user who may use perf events. `processes` are the running targets.
static enum stop_reason find_other_reason(const struct record_options *options,
                                          const struct event_config *config,
                                          enum perf_access access, const pid_vector *processes,
                                          struct error *perf_failure) {
  size_t thread_count = !processes->count;
  VECTOR_EACH (pid, processes) proc_list(&(struct proc){0}, *pid, count_thread, &thread_count);
  if (!trial_open_events(&config->capture, access, thread_count, perf_failure)) {
    if (!options->config_path) flag_words_translate(perf_failure, options, 0);
    return STOP_FOR_FAILURE;
  }
  return !config->options.hides_runtimes &&
                 config->capture.user_frames == PB__UNWIND_MODE__UNWIND_DWARF &&
                 !bpf_sampler_may_load() && runs_python(options, processes)
             ? STOP_FOR_PYTHON
             : STOP_UNUSED;
}

static bool choose(const struct record_options *options, const struct event_config *config,
                   enum stop_reason *reason, struct error *perf_failure, struct error *error) {
  *reason = config->capture.method == CAPTURE_STOP ? STOP_ASKED_FOR : STOP_UNUSED;
  if (!can_serve(options, &config->capture)) return true;
  enum perf_access access = access_find(), needed = capture_config_has_waits(&config->capture)
                                                        ? ACCESS_OWN_TASKS
                                                        : ACCESS_OWN_USER_TIME;
  struct error perf_refusal, trace_refusal;
  if (access < needed) {
    access_explain(access ? EACCES : errno, needed, &perf_refusal);
    *reason = STOP_FOR_LACK_OF_RIGHTS;
    return may_trace(options, &trace_refusal) ||
           error_set(error, "%.300s. Nor can we use perf events: %.300s", trace_refusal.message,
                     perf_refusal.message);
  }
  pid_vector processes = {0};
  bool has_memory =
      pid_vector_append(&processes, (struct pid_list){options->pids.items, options->pids.count}) &&
      family_add_descendants(&(struct proc){0},
                             (struct pid_list){options->parents.items, options->parents.count},
                             &processes);
  *reason = find_other_reason(options, config, access, &processes, perf_failure);
  VECTOR_FREE(&processes);
  if (*reason && !(is_slow_enough(&config->capture) && may_trace(options, &trace_refusal)))
    *reason = STOP_UNUSED;
  return has_memory || error_out_of_memory(error);
}

// A config that is not valid is refused when its source starts.
bool stop_choice_make(const struct record_options *options, const Pb__DataSourceConfig *source,
                      enum stop_reason *reason, struct error *perf_failure, struct error *error) {
  struct event_config config = {0};
  bool is_made = !event_config_parse(&config, source, &options->overrides, 0, error) ||
                 choose(options, &config, reason, perf_failure, error);
  event_config_deinit(&config);
  return is_made;
}

void stop_choice_print(enum stop_reason reason, const struct error *perf_failure, bool has_waits) {
  if (reason == STOP_FOR_FAILURE) {
    fprintf(stderr, "Captured by stopping threads, since perf events cannot start: %s.\n",
            perf_failure->message);
    return;
  }
  if (reason == STOP_ASKED_FOR) {
    fputs("Captured by stopping threads.\n", stderr);
    return;
  }
  fprintf(stderr,
          "Captured by stopping threads, which holds one up for 60 to 250 us a sample, since %s; "
          "sudo%s gives a lighter capture.\n",
          reason == STOP_FOR_PYTHON ? "Python's frames need that or BPF"
          : has_waits               ? "perf events would not show us waits"
                                    : "we may not use perf events",
          reason == STOP_FOR_PYTHON ? "" : ", or CAP_PERFMON in a container,");
}
