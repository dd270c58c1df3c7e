// tperf report: reads one or two traces, and writes them in one of the formats.
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "src/base/log.h"
#include "src/base/text.h"
#include "src/cli/arguments.h"
#include "src/cli/commands.h"
#include "src/cli/output_file.h"
#include "src/cli/report_options.h"
#include "src/cli/spelling.h"
#include "src/cli/trace_input.h"

struct report {
  struct report_options options;
  struct profile profiles[SIDE_COUNT];
  struct view views[SIDE_COUNT];
  struct call_tree tree;
  uint32_t function;
};

static const char *list_events(const struct profile *profile, struct buffer *list) {
  VECTOR_EACH (event, &profile->events) {
    const char *name = profile_text(profile, event->name);
    buffer_append(list, ", ", list->size ? 2 : 0);
    buffer_append(list, name, strlen(name));
  }
  return buffer_append(list, "", 1) ? (char *)list->data : "";
}

static uint32_t find_event(const struct profile *profile, const char *name) {
  for (size_t i = 0; i < profile->events.count; i++) {
    if (!strcmp(name, profile_text(profile, profile->events.items[i].name))) return i + 1;
  }
  return 0;
}

// Samples of several events can be counted together, but their weights cannot be added.
static bool choose_event(struct report *report, enum side side, struct error *error) {
  const struct report_options *options = &report->options;
  const struct profile *profile = &report->profiles[side], *new = &report->profiles[SIDE_NEW];
  struct view *view = &report->views[side];
  const char *wanted = options->reading.event, *path = options->inputs[side];
  if (side == SIDE_OLD && report->views[SIDE_NEW].event)
    wanted = profile_text(new, new->events.items[report->views[SIDE_NEW].event - 1].name);
  AUTO_BUFFER struct buffer list = {0};
  *view = options->view;
  view->event = wanted ? find_event(profile, wanted) : profile_first_sampled_event(profile) ?: profile->events.count > 0;
  if (!profile->events.count)
    return error_set(error,
                     "%s has no linux.perf samples and no heap profile; record it with `tperf "
                     "record`, `tperf heap` or their data sources",
                     path);
  if (!view->event)
    return error_set(error, "%s has no event '%s'; choose with -e from: %s", path, wanted,
                     list_events(profile, &list));

  bool is_heap = profile->events.items[view->event - 1].is_heap;
  if (is_heap && options->weight == WEIGHT_SAMPLES && !wanted)
    view->event = profile->heap_events[HEAP_ALLOC_OBJECTS];
  bool has_waits = false, has_others = false;
  VECTOR_EACH (event, &profile->events) {
    bool is_chosen = event == &profile->events.items[view->event - 1];
    has_waits |= event->has_waits && (is_chosen || event->samples);
    has_others |= !is_chosen && event->samples;
  }
  view->counts_samples = is_heap            ? false
                         : side == SIDE_OLD ? report->views[SIDE_NEW].counts_samples
                                            : options->weight == WEIGHT_SAMPLES ||
                                                  (options->weight == WEIGHT_BY_FORMAT &&
                                                   options->format == REPORT_FOLDED && !has_waits);
  if (!wanted && view->counts_samples) view->event = 0;
  if (!wanted && view->event && has_others) {
    log_line("showing %s; choose with -e from: %s",
             profile_text(profile, profile->events.items[view->event - 1].name),
             list_events(profile, &list));
  }
  return true;
}

static bool load(struct report *report, enum side side, struct error *error) {
  const char *path = report->options.inputs[side];
  struct profile *profile = &report->profiles[side];
  struct packet_reader reader = {profile, .options = report->options.reading};
  bool is_read = trace_input_read(path, packet_reader_visit, &reader, error) != TRACE_UNREADABLE;
  packet_reader_deinit(&reader);
  if (!is_read) return false;
  if (profile->is_out_of_memory) return error_out_of_memory(error);
  if (!choose_event(report, side, error)) return false;
  if (profile->lost || profile->skipped)
    log_line("warning: %s lacks %s%" PRIu64 " samples, which were lost or skipped%s", path,
             profile->lost ? "up to " : "", profile->lost + profile->skipped,
             profile->lost ? "; the kernel's count may include other processes'" : "");
  if (profile->lacks_heap_dumps)
    log_line(
        "warning: %s lacks some of its heap dumps, so a process that ended early may be missing; "
        "use a larger buffer",
        path);
  if (profile->cut_short)
    log_line(
        "warning: %s has heap profiles that are cut short; its notes in the Perfetto UI say why",
        path);

  bool shows_any = false;
  VECTOR_EACH (total, &profile->totals)
    shows_any = shows_any || view_shows(&report->views[side], profile, total);
  if (!shows_any) log_line("warning: %s has no callstacks, or none that passes the filters", path);
  if (report->options.view.by_line && !profile->lines.count && !profile->has_source_frames)
    log_line("warning: %s has no source lines; build with -g, or run `tperf symbolize`", path);
  return report->options.format == REPORT_PPROF ||
         call_tree_add(&report->tree, profile, &report->views[side], side) ||
         error_out_of_memory(error);
}

// A C++ function may be named without its parameters, and one that is split into lines is too.
static bool find_function(struct report *report, struct error *error) {
  const struct call_tree *tree = &report->tree;
  const char *wanted = report->options.function, *other = NULL;
  struct spelling spelling = {.word = wanted};
  size_t length = strlen(wanted);
  report->function = interner_find(&tree->names, wanted, length);
  if (report->function && tree->functions.items[report->function].is_known) return true;
  report->function = 0;
  for (uint32_t id = 1; id <= tree->names.ids.highest; id++) {
    const char *name = call_tree_name(tree, id);
    if (!tree->functions.items[id].is_known) continue;
    spelling_offer(&spelling, name);
    if (!format_is_name_of(name, wanted)) continue;
    if (report->function) other = name;
    if (!report->function) report->function = id;
  }
  if (other && !report->options.view.by_line)
    return error_set(error,
                     "'%s' has several overloads; give one in full, such as '%.200s' or '%.200s'",
                     wanted, call_tree_name(tree, report->function), other);
  return report->function ||
         error_set(error, "no stack has the function '%s'; the nearest name is '%.300s'", wanted,
                   spelling.nearest ?: "");
}

static bool write_text(const struct report *report, FILE *out) {
  const struct report_options *options = &report->options;
  const struct call_tree *tree = &report->tree;
  struct text_style style = options->style;
  style.out = out;
  style.has_color = arguments_allow_color(out);
  AUTO_FREE char *unit = text_for_terminal(tree->unit);
  for (int side = tree->has_old ? SIDE_OLD : SIDE_NEW; unit && side >= SIDE_NEW; side--) {
    fprintf(out, "%s%" PRIu64 " samples",
            !tree->has_old     ? ""
            : side == SIDE_OLD ? "Old: "
                               : "New: ",
            tree->samples[side]);
    if (!report->views[side].counts_samples)
      fprintf(out, ", %s of %s", format_weight(tree, tree->nodes.items[0].total.of[side]).text,
              unit);
    format_states(tree, side, out);
    fputs(side == SIDE_OLD ? "\n" : "\n\n", out);
  }
  if (options->shows_tree) {
    format_tree(tree, &style);
    return true;
  }
  if (options->function && !options->view.by_line)
    return format_calls(tree, &style, report->function);
  style.only_function = options->function;
  return format_hottest(tree, &style, options->sorts_by_total);
}

static bool write_format(const struct report *report, FILE *out) {
  const struct report_options *options = &report->options;
  if (options->format == REPORT_FOLDED) return format_folded(&report->tree, out);
  if (options->format == REPORT_PPROF) return format_pprof(report->profiles, report->views, out);
  if (options->format == REPORT_HTML)
    return format_html(&report->tree, text_last_path_part(options->inputs[SIDE_NEW]), out);
  return write_text(report, out);
}

static bool is_same_file(const char *left, const char *right) {
  struct stat a, b;
  return left && !stat(left, &a) && !stat(right, &b) && S_ISREG(a.st_mode) &&
         a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool run(struct report *report, struct error *error) {
  const struct report_options *options = &report->options;
  AUTO_OUTPUT_FILE struct output_file output = {0};
  if (is_same_file(options->inputs[SIDE_NEW], options->output) ||
      is_same_file(options->inputs[SIDE_OLD], options->output)) {
    return error_set(error, "the report would overwrite the trace %s; give another name with -o",
                     options->output);
  }
  if (!load(report, SIDE_NEW, error) ||
      (options->inputs[SIDE_OLD] && !load(report, SIDE_OLD, error)))
    return false;
  if (options->format != REPORT_PPROF && !call_tree_finish(&report->tree))
    return error_out_of_memory(error);
  if ((options->function && !find_function(report, error)) ||
      !output_file_open(&output, options->output, 0666, error))
    return false;
  if (options->format >= REPORT_PPROF && isatty(output.fd))
    return error_set(error, "this format is not for a terminal; give -o FILE");

  AUTO_CLOSE int fd = dup(output.fd);
  FILE *out = fdopen(fd, "w");
  if (!out) return output_file_fail(&output, fd < 0 ? EMFILE : ENOMEM, error);
  take_fd(&fd);
  bool is_complete = write_format(report, out), has_failed = ferror(out);
  if (fclose(out) || has_failed) return output_file_fail(&output, errno, error);
  return is_complete ? output_file_publish(&output, error) : error_out_of_memory(error);
}

int report_main(int argc, char **argv) {
  struct report report = {.options = report_options_parse(argc, argv)};
  struct error error;
  bool is_done = run(&report, &error);
  if (!is_done) log_line("%s", error.message);
  call_tree_deinit(&report.tree);
  for (int side = 0; side < SIDE_COUNT; side++) profile_deinit(&report.profiles[side]);
  return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
