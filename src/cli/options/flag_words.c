#include "src/cli/options/flag_words.h"

#include "src/base/text.h"

static void replace(struct error *error, const char *field, const char *flag) {
  char *at = strstr(error->message, field);
  if (!at) return;
  struct error old = *error;
  size_t start = at - error->message;
  error_set(error, "%.*s%s%s", (int)start, old.message, flag, old.message + start + strlen(field));
}

static void replace_event(struct error *error, const char *field, const char *flag,
                          const struct event_text *event) {
  static const struct {
    const char *field, *part;
  } parts[] = {{".tracepoint.name", "the tracepoint of "},
               {".tracepoint.filter", "the --filter of "},
               {".raw_event.pmu_name", "the PMU of "},
               {".tracepoint", ""},
               {"", ""}};
  AUTO_BUFFER struct buffer old = {0}, new = {0};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    replace(error, buffer_format(&old, "%s%s", field, parts[i].field),
            buffer_format(&new, "%s%s %.100s", parts[i].part, flag, event->typed ?: "cpu-clock"));
}

void flag_words_translate(struct error *error, const struct record_options *options, size_t event) {
  static const char *const words[][2] = {{"timebase.frequency", "-F"},
                                         {"timebase.period", "--period"},
                                         {"SW_CPU_CLOCK", "-e cpu-clock"},
                                         {"ring_buffer_pages (-m)", "-m"},
                                         {"ring_buffer_pages", "-m"},
                                         {"stack_bytes", "--stack-bytes"},
                                         {"target_cpu and cpuid leave", "-C leaves"},
                                         {"set target_cpu", "give -C"},
                                         {"has the timebase", "has the event"}};
  AUTO_BUFFER struct buffer field = {0};
  for (size_t i = 0; i < COUNT_OF(words); i++) replace(error, words[i][0], words[i][1]);
  replace_event(error, "timebase", "-e", &options->events[event]);
  for (size_t i = 0; i < options->follower_count; i++)
    replace_event(error, buffer_format(&field, "followers[%zu]", i), "--follower",
                  &options->followers[i]);
}
