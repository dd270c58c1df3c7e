#include "src/cli/options/event_text.h"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>

#include "src/base/spelling.h"
#include "src/tracing/event_names.h"
#include "src/tracing/wire.h"

static void take_modifiers(struct event_text *parsed) {
  static const char letters[] = "ukh";  // In the order of Pb__Modifier.
  char *mark = strrchr(parsed->words, ':') ?: strrchr(parsed->words, '/');
  parsed->event.modifiers = parsed->modifiers;
  if (!mark || !mark[1] || mark[1 + strspn(mark + 1, letters)]) return;
  for (int i = 0; letters[i]; i++) {
    if (strchr(mark, letters[i])) parsed->modifiers[parsed->event.n_modifiers++] = i + 1;
  }
  mark[*mark == '/'] = '\0';
}

static bool take_terms(Pb__RawEvent *raw, char *terms, struct error *error) {
  for (char *term, *end; (term = strsep(&terms, ",/")) && *term;) {
    const char *key = strsep(&term, "=");
    uint64_t value = strtoull(term ?: "", &end, 0);
    bool is_number = term && *term && !*end;
    if (is_number && !strcmp(key, "config")) {
      WIRE_SET(*raw, config, value);
    } else if (is_number && !strcmp(key, "config1")) {
      WIRE_SET(*raw, config1, value);
    } else if (is_number && !strcmp(key, "config2")) {
      WIRE_SET(*raw, config2, value);
    } else {
      return error_set(error, "a PMU's event has no term '%s'; write it as %s/config=0x3c/", key,
                       raw->pmu_name);
    }
  }
  return true;
}

static bool take_counter(Pb__Follower *event, const char *name, struct error *error) {
  static const char *const aliases[LAST_COUNTER + 1] = {
      [PB__COUNTER__SW_PAGE_FAULTS] = "faults",
      [PB__COUNTER__SW_CONTEXT_SWITCHES] = "cs",
      [PB__COUNTER__SW_CPU_MIGRATIONS] = "migrations",
      [PB__COUNTER__HW_CPU_CYCLES] = "cpu-cycles",
      [PB__COUNTER__HW_BRANCH_INSTRUCTIONS] = "branch-instructions"};
  struct spelling spelling = {.word = name};
  event->event_case = PB__FOLLOWER__EVENT_COUNTER;
  for (event->counter = 1; event->counter <= (Pb__Counter)LAST_COUNTER; event->counter++) {
    const char *known = event_names_of_counter(event->counter).name,
               *alias = aliases[event->counter];
    if (!strcmp(name, known) || (alias && !strcmp(name, alias))) return true;
    spelling_offer(&spelling, known);
  }
  return error_set(error, "there is no event '%s'%s `tperf list` shows those that work here", name,
                   spelling_hint(&spelling, "", ";"));
}

// False if this CPU has no event of such a name as INST_RETIRED:ANY_P, or libpfm4 is not installed.
// The library is loaded on demand, since linking its tables would slow the start of every command
// and of every helper process.
static bool find_in_libpfm(const char *name, Pb__RawEvent *raw) {
  void *library = dlopen("libpfm.so.4", RTLD_LAZY);
  struct perf_event_attr attr = {0};
  pfm_perf_encode_arg_t encoding = {&attr, .size = sizeof encoding};
  if (!library || FIND_FUNCTION(library, pfm_initialize)() ||
      FIND_FUNCTION(library, pfm_get_os_event_encoding)(name, PFM_PLM0 | PFM_PLM3,
                                                        PFM_OS_PERF_EVENT, &encoding) ||
      attr.type == PERF_TYPE_SOFTWARE || attr.type == PERF_TYPE_TRACEPOINT)
    return false;
  WIRE_SET(*raw, type, attr.type);
  WIRE_SET(*raw, config, attr.config);
  WIRE_SET(*raw, config1, attr.config1);
  WIRE_SET(*raw, config2, attr.config2);
  return true;
}

bool event_text_parse(struct event_text *parsed, const char *text, struct error *error) {
  *parsed = (struct event_text){PB__FOLLOWER__INIT, PB__TRACEPOINT__INIT,
                                .raw = PB__RAW_EVENT__INIT, .typed = text};
  char *words = parsed->words;
  if ((size_t)snprintf(words, sizeof parsed->words, "%s", text) >= sizeof parsed->words)
    return error_set(error, "an event's name is over 255 bytes; shorten it");
  take_modifiers(parsed);
  char *slash = strchr(words, '/');
  bool is_pmu = slash && strchr(slash + 1, '/');
  bool is_number =
      words[0] == 'r' && words[1] && !words[1 + strspn(words + 1, "0123456789abcdefABCDEF")];
  bool is_plain = !is_number && !strpbrk(words, ":/");
  if (is_plain && take_counter(&parsed->event, words, error)) return true;
  bool is_hardware = !slash && !is_number && find_in_libpfm(words, &parsed->raw);
  if (is_pmu || is_number || is_hardware) {
    parsed->event.event_case = PB__FOLLOWER__EVENT_RAW_EVENT;
    parsed->event.raw_event = &parsed->raw;
    parsed->event.name = (char *)text;
  }
  if (is_pmu) {
    *slash = '\0';
    parsed->raw.pmu_name = words;
    return take_terms(&parsed->raw, slash + 1, error);
  }
  if (is_number) {
    WIRE_SET(parsed->raw, type, PERF_TYPE_RAW);
    WIRE_SET(parsed->raw, config, strtoull(words + 1, NULL, 16));
    return true;
  }
  if (is_hardware || is_plain) return is_hardware;
  parsed->event.event_case = PB__FOLLOWER__EVENT_TRACEPOINT;
  parsed->event.tracepoint = &parsed->tracepoint;
  parsed->tracepoint.name = words;
  return true;
}

void event_text_name_field(const struct capture_config *config, struct error *error) {
  static const char *const names[] = {[FIELD_TRACEPOINT_NAME] = "the tracepoint of ",
                                      [FIELD_FILTER] = "the --filter of ",
                                      [FIELD_PMU] = "the PMU of ",
                                      [FIELD_FREQUENCY] = "-F",
                                      [FIELD_CPUS] = "-C",
                                      [FIELD_RING_SIZE] = "-m",
                                      [FIELD_WALL] = "--wall"};
  if (error->field > LAST_FIELD_OF_EVENT) return error_name_field(error, "%s", names[error->field]);
  error_name_field(error, "%s%s %.100s", names[error->field] ?: "",
                   error->item ? "--follower" : "-e",
                   config->events.items[error->item].typed ?: "cpu-clock");
}
