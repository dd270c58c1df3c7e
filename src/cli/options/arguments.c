#include "src/cli/options/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/base/spelling.h"
#include "src/base/text.h"

int exit_status_of(bool is_done, const struct error *error) {
  if (!is_done) log_line("%s", error->message);
  return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

void arguments_fail(const struct arguments *arguments, const char *format, ...) {
  char message[1024];
  CALL_WITH_FORMAT(vsnprintf, message, sizeof message);
  log_line("%s (see `tperf %s --help`)", message, arguments->words[0]);
  exit(EXIT_USAGE);
}

static void fail_on_unknown(const struct arguments *arguments) {
  const char *word = arguments->words[optind - 1];
  if (!text_starts_with(word, "--")) arguments_fail(arguments, "there is no option -%c", optopt);
  char name[64];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(word + 2, "="), word + 2);
  struct spelling spelling = {.word = name};
  for (const struct option *option = arguments->options; option->name; option++)
    if (*option->name) spelling_offer(&spelling, option->name);
  if (!spelling.edits && strchr(word, '='))
    arguments_fail(arguments, "--%s takes no value; remove that", name);
  arguments_fail(arguments, "there is no option %s%s", word, spelling_hint(&spelling, "--", ""));
}

static const struct option *find_option(const struct arguments *arguments, const char *name) {
  const struct option *option = arguments->options;
  while (option->name && strcmp(option->name, name) != 0) option++;
  return option->name ? option : NULL;
}

static void add_option(struct arguments *arguments, struct option option) {
  if (find_option(arguments, option.name) || arguments->option_count + 1 == MAX_FLAGS) return;
  option.name = strcpy(arguments->names[arguments->option_count], option.name);  // NOLINT(*strcpy)
  arguments->options[arguments->option_count++] = option;
}

// One space after the name leads to that of its value, and more lead to the description.
static void add_flags(struct arguments *arguments, const char *help) {
  for (const char *line = help; line; line = strchr(line + 1, '\n')) {
    char name[MAX_FLAG_BYTES] = "";
    bool has_letter = text_starts_with(line, "\n  -") && isalpha(line[4]);
    if (!has_letter && !text_starts_with(line, "\n      --")) continue;
    const char *end = line + strlen("\n      --");
    if (end[-1] == '-' && sscanf(end, "%30[a-z-]", name) == 1) end += strlen(name);
    bool has_value = *name && *end == ' ' && end[1] != ' ';
    int value = has_letter ? line[4] : UCHAR_MAX + 1 + (int)arguments->option_count;
    add_option(arguments, (struct option){name, has_value, NULL, value});
    if (has_letter && !strchr(arguments->letters, value))
      strncat(arguments->letters, (char[]){line[4], ':'}, 1 + has_value);
  }
}

static void find_flags(struct arguments *arguments) {
  static const char *const perfs_names[][2] = {
      {"out", "output"}, {"process", "pid"}, {"thread", "tid"}};
  snprintf(arguments->letters, sizeof arguments->letters, arguments->takes_command ? "+:" : ":");
  add_flags(arguments, arguments->help);
  add_flags(arguments, arguments->more_flags);
  add_flags(arguments, "\n  -h, --help\n");
  for (size_t i = 0; i < COUNT_OF(perfs_names); i++) {
    const struct option *ours = find_option(arguments, perfs_names[i][0]);
    if (ours)
      add_option(arguments, (struct option){perfs_names[i][1], ours->has_arg, NULL, ours->val});
  }
}

bool arguments_next(struct arguments *arguments) {
  int index = -1;
  opterr = 0;
  if (!arguments->option_count) find_flags(arguments);
  const struct option *option = arguments->options;
  int value = getopt_long(arguments->count, arguments->words, arguments->letters, option, &index);
  if (value == -1) return false;
  if (value == '?') fail_on_unknown(arguments);
  if (value == ':') arguments_fail(arguments, "%s needs a value", arguments->words[optind - 1]);
  if (value == 'h') {
    fputs(arguments->help, stdout);
    exit(EXIT_SUCCESS);
  }
  if (index < 0) snprintf(arguments->flag, sizeof arguments->flag, "-%c", value);
  if (index >= 0) snprintf(arguments->flag, sizeof arguments->flag, "--%s", option[index].name);
  while (option->val != value) option++;
  arguments->name = option->name;
  return true;
}

uint64_t arguments_number(const struct arguments *arguments, uint64_t lowest, uint64_t highest) {
  uint64_t number;
  if (text_to_number(optarg, &number) && number >= lowest && number <= highest) return number;
  arguments_fail(arguments, "%s is '%s'; give a number from %" PRIu64 " to %" PRIu64,
                 arguments->flag, optarg, lowest, highest);
}

struct unit {
  const char *name;
  double size;
};

// Negative if the value is no number with one of the units.
static double read_with_unit(const struct unit *units, size_t count) {
  char *end;
  double number = strtod(optarg, &end);
  for (size_t i = 0;
       end != optarg && (isdigit((unsigned char)*optarg) || *optarg == '.') && i < count; i++) {
    if (!strcasecmp(end, units[i].name)) return number * units[i].size;
  }
  return -1;
}

uint64_t arguments_bytes(const struct arguments *arguments, uint64_t lowest, uint64_t highest) {
  static const struct unit units[] = {{"", 1},         {"k", 0x1p10}, {"kb", 0x1p10},
                                      {"kib", 0x1p10}, {"m", 0x1p20}, {"mb", 0x1p20},
                                      {"mib", 0x1p20}, {"g", 0x1p30}};
  double bytes = read_with_unit(units, COUNT_OF(units));
  if (bytes >= (double)lowest && bytes <= (double)highest) return (uint64_t)bytes;
  arguments_fail(arguments,
                 "%s is '%s'; give from %" PRIu64 " to %" PRIu64
                 " bytes, as a number or with K or M",
                 arguments->flag, optarg, lowest, highest);
}

bool arguments_try_time_ns(uint64_t *time_ns) {
  static const struct unit units[] = {{"", 1e9},  {"us", 1e3}, {"ms", 1e6},
                                      {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  double number = read_with_unit(units, COUNT_OF(units));
  if (!(number >= 0 && number < 0x1p62)) return false;
  *time_ns = (uint64_t)number;
  return true;
}

uint64_t arguments_time_ns(const struct arguments *arguments) {
  uint64_t time_ns;
  if (arguments_try_time_ns(&time_ns)) return time_ns;
  arguments_fail(arguments, "%s is '%s'; give a time such as 500ms, 10s, 2m or 1h", arguments->flag,
                 optarg);
}

uint64_t arguments_duration_ms(const struct arguments *arguments) {
  uint64_t time_ms = arguments_time_ns(arguments) / NS_PER_MS;
  if (!time_ms)
    arguments_fail(arguments, "%s is under a millisecond; give a longer time", arguments->flag);
  return time_ms;
}

int arguments_choice(const struct arguments *arguments, const char *const *choices) {
  char list[128] = "";
  for (int i = 0; choices[i]; i++) {
    if (!strcmp(optarg, choices[i])) return i;
    snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s",
             !i               ? ""
             : choices[i + 1] ? ", "
                              : " or ",
             choices[i]);
  }
  arguments_fail(arguments, "%s is '%s'; give %s", arguments->flag, optarg, list);
}

void arguments_folder(const struct arguments *arguments, char *folders, size_t size) {
  AUTO_FREE char *path = realpath(optarg, NULL);
  AUTO_CLOSE int folder = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
  if (folder < 0)
    arguments_fail(arguments, "%s %s: %s; give a folder", arguments->flag, optarg, strerror(errno));
  if (strchr(path, ':'))
    arguments_fail(arguments, "%s %s has a colon in its path; rename it", arguments->flag, path);
  size_t used = strlen(folders);
  if ((size_t)snprintf(folders + used, size - used, "%s:", path) >= size - used) {
    arguments_fail(arguments, "the %s paths pass %zu bytes; give fewer", arguments->flag, size);
  }
}

const char *arguments_operand(const struct arguments *arguments, const char *otherwise) {
  if (optind + 1 < arguments->count)
    arguments_fail(arguments, "'%s' is one argument too many", arguments->words[optind + 1]);
  return optind < arguments->count ? arguments->words[optind] : otherwise;
}

bool arguments_allow_color(FILE *stream) {
  const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
  return isatty(fileno(stream)) && !(refusal && *refusal) &&
         !(terminal && !strcmp(terminal, "dumb"));
}
