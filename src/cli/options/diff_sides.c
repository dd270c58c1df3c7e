#include "src/cli/options/diff_sides.h"

#include "src/cli/options/input_options.h"

// Names that start alike for less than this may do so by chance.
enum { LEAST_COMMON_BYTES = 3 };

static size_t common_length(const char *left, const char *right) {
  size_t length = 0;
  while (left[length] && left[length] == right[length]) length++;
  return length;
}

// Whether two names belong together, and the third to neither.
static bool are_closer(const char *left, const char *right, const char *other) {
  if (trace_paths_are_of_series(left, right)) return !trace_paths_are_of_series(left, other);
  size_t inside = common_length(left, right), outside = common_length(left, other);
  return inside >= outside + LEAST_COMMON_BYTES ||
         (inside > outside && memchr(left + outside, '/', inside - outside));
}

// The shell turns `--diff old*.pftrace new*.pftrace` into one list, in which only the names show
// where the old traces end. `words` starts with an old one. `new_trace` is named elsewhere, or is
// null.
static size_t count_old(char *const *words, size_t count, const char *new_trace) {
  const char *other = new_trace ?: words[count - 1];
  size_t old = 1;
  // With the new side named already, even a file of its series is there for the flag's sake.
  while (old < count && (are_closer(*words, words[old], other) ||
                         (new_trace && trace_paths_are_of_series(*words, words[old]))))
    old++;
  return new_trace ? old : MIN(old, MAX(count - 1, 1));
}

static bool are_alike(char *const *words, size_t count, const char *other) {
  for (size_t i = 1; i < count; i++)
    if (!are_closer(*words, words[i], other)) return false;
  return true;
}

static void take_old_run(trace_paths *runs, const struct arguments *arguments) {
  input_options_add_trace(runs, arguments, optarg);
  for (; optind < arguments->count && *arguments->words[optind] != '-'; optind++)
    input_options_add_trace(runs, arguments, arguments->words[optind]);
  input_options_add_trace(runs, arguments, NULL);
}

static void take_sides(struct diff_sides *sides, const struct arguments *arguments, char **words,
                       size_t count, size_t old) {
  sides->are_guessed |= old > 1;
  for (size_t i = 0; i < count; i++)
    input_options_add_trace(&sides->options->traces[i < old ? SIDE_OLD : SIDE_NEW], arguments,
                            words[i]);
}

// A new trace is an operand, or else the last that follows any --diff.
static const char *find_new_trace(const struct report_options *options,
                                  const struct arguments *arguments, const trace_paths *runs,
                                  size_t after) {
  if (options->traces->count) return *options->traces->items;
  if (optind < arguments->count) return arguments->words[optind];
  for (size_t i = runs->count - 1; i > after + 1; i--)
    if (runs->items[i] && runs->items[i - 1]) return runs->items[i];
  return NULL;
}

static void sort_old_runs(struct diff_sides *sides, const struct arguments *arguments,
                          const trace_paths *runs) {
  for (size_t start = 0, count; start < runs->count; start += count + 1) {
    char **words = runs->items + start;
    for (count = 0; words[count];) count++;
    const char *new_trace = find_new_trace(sides->options, arguments, runs, start + count);
    take_sides(sides, arguments, words, count, count_old(words, count, new_trace));
  }
}

static void take_operands_of_diff(struct diff_sides *sides, const struct arguments *arguments) {
  char **words = arguments->words + optind;
  size_t count = arguments->count - optind;
  size_t old = count > 2 ? count_old(words, count, NULL) : 1;
  if (!count || (old == 1 && count > 2 && !are_alike(words + 1, count - 1, *words)))
    arguments_fail(arguments,
                   "give the old trace, and then the new one; for several, use --old and --new");
  take_sides(sides, arguments, words, count, old);
  optind = arguments->count;
}

static void take_side(struct diff_sides *sides, const struct arguments *arguments, enum side side) {
  trace_paths *traces = &sides->options->traces[side];
  if (*optarg == '-' && optarg[1]) arguments_fail(arguments, "%s needs a trace", arguments->flag);
  input_options_add_trace(traces, arguments, optarg);
  for (; optind < arguments->count && *arguments->words[optind] != '-'; optind++)
    input_options_add_trace(traces, arguments, arguments->words[optind]);
  sides->options->has_runs = true;
  sides->has_old_flag |= side == SIDE_OLD;
  sides->has_new_flag |= side == SIDE_NEW;
}

// Such as 5% or 5.
static double take_limit(const struct arguments *arguments) {
  char *end;
  double percent = strtod(optarg, &end);
  bool has_sign = *end == '%';
  if (end == optarg || end[has_sign] || !(percent >= 0 && percent <= 1e6))
    arguments_fail(arguments, "%s is '%s'; give a percentage, such as 5%%", arguments->flag,
                   optarg);
  if (!has_sign && percent > 0 && percent < 1)
    arguments_fail(arguments, "%s is '%s'; give %g%% or %g%%", arguments->flag, optarg, percent,
                   100 * percent);
  return percent / 100;
}

void diff_sides_take(struct diff_sides *sides, const struct arguments *arguments) {
  struct report_options *options = sides->options;
  if (arguments_is(arguments, "diff")) take_old_run(&sides->diff_words, arguments);
  if (arguments_is(arguments, "old")) take_side(sides, arguments, SIDE_OLD);
  if (arguments_is(arguments, "new")) take_side(sides, arguments, SIDE_NEW);
  if (arguments_is(arguments, "fail-above")) {
    options->gate_limit = take_limit(arguments);
    options->has_gate = options->has_runs = true;
  }
  if (arguments_is(arguments, "old-from"))
    options->old_from_ns = input_options_time(arguments, &options->old_clock_range.from);
  if (arguments_is(arguments, "old-to"))
    options->old_to_ns = input_options_end_time(arguments, &options->old_clock_range.to);
  options->is_by_rate |= arguments_is(arguments, "old-from") || arguments_is(arguments, "old-to");
}

// Two periods are of the same traces, unless the old ones are named.
static void share_traces(struct report_options *options, const struct arguments *arguments) {
  input_options_take_traces(options, arguments);
  VECTOR_EACH (path, &options->traces[SIDE_NEW]) {
    if (!strcmp(*path, "-"))
      arguments_fail(arguments, "the input can be read only once; give a file");
    input_options_add_trace(&options->traces[SIDE_OLD], arguments, *path);
  }
}

void diff_sides_finish(struct diff_sides *sides, const struct arguments *arguments, bool is_diff) {
  struct report_options *options = sides->options;
  if (is_diff && !sides->has_old_flag && !options->is_by_rate) {
    if (sides->has_new_flag)
      arguments_fail(arguments, "--new needs --old; give the old traces with that");
    take_operands_of_diff(sides, arguments);
  }
  if (sides->has_old_flag && sides->has_new_flag && optind < arguments->count)
    arguments_fail(arguments, "'%s' is on neither side; put it directly after --old or --new",
                   arguments->words[optind]);
  sort_old_runs(sides, arguments, &sides->diff_words);
  VECTOR_FREE(&sides->diff_words);
  input_options_check_range(arguments, "--old-from", "--old-to", &options->old_clock_range,
                            options->old_from_ns, options->old_to_ns);
  if (options->is_by_rate && !options->traces[SIDE_OLD].count) share_traces(options, arguments);
  if (options->has_gate && !options->traces[SIDE_OLD].count)
    arguments_fail(arguments, "--fail-above compares traces; give the old ones with --old");
}
