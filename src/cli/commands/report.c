// tperf report and tperf diff: read traces, and write them in one of the formats.
#include <errno.h>

#include "src/base/log.h"
#include "src/base/text.h"
#include "src/cli/commands/commands.h"
#include "src/report/formats.h"
#include "src/report/text/report_text.h"
#include "src/session/output_file.h"

struct report {
  struct report_options options;
  struct report_input inputs[SIDE_COUNT];
  struct call_tree tree;
};

static bool build_tree(struct report *report) {
  if (report->options.shows_timeline &&
      !(report->tree.leaves =
            calloc(report->inputs->profile.totals.count + 1, sizeof *report->tree.leaves)))
    return false;
  for (int side = 0; side <= (report->options.old_traces.count > 0); side++)
    if (!call_tree_add(&report->tree, &report->inputs[side].profile, &report->inputs[side].view,
                       side))
      return false;
  return call_tree_finish(&report->tree);
}

static bool write_page(const struct report *report, FILE *out) {
  const struct report_options *options = &report->options;
  AUTO_BUFFER struct buffer new_title = {0}, old_title = {0};
  const trace_paths *new = &options->input.traces, *old = &options->old_traces;
  bool are_namesakes =
      old->count && !strcmp(text_last_path_part(*new->items), text_last_path_part(*old->items));
  struct page page = {.titles = {trace_paths_describe(new, are_namesakes, &new_title),
                                 trace_paths_describe(old, are_namesakes, &old_title)},
                      options->filters,
                      options->input.reading.from_ns,
                      options->embeds_source ? options->source_folders : NULL};
  for (int side = 0; side <= (old->count > 0); side++) {
    page.profiles[side] = &report->inputs[side].profile;
    page.views[side] = &report->inputs[side].view;
  }
  return format_html(&page, out);
}

static bool write_format(struct report *report, FILE *out, struct error *error) {
  const struct report_options *options = &report->options;
  const struct report_input *input = report->inputs;
  if (options->format == REPORT_TEXT)
    return report_text_write(options, input, &report->tree, out, error);
  bool is_done = options->format == REPORT_FOLDED ? format_folded(&report->tree, out)
                 : options->format == REPORT_PPROF
                     ? format_pprof(&input->profile, &input->view, out)
                     : write_page(report, out);
  return is_done || error_out_of_memory(error);
}

static bool run(struct report *report, struct error *error) {
  const struct report_options *options = &report->options;
  const trace_paths *new = &options->input.traces, *old = &options->old_traces;
  AUTO_BUFFER struct buffer names = {0};
  if (options->has_guessed_sides && options->format == REPORT_FOLDED)
    log_line("by their names, the old traces are %s", trace_paths_describe(old, true, &names));
  AUTO_OUTPUT_FILE struct output_file output = {0};
  if (!trace_paths_spare(new, options->output, error) ||
      !trace_paths_spare(old, options->output, error) ||
      !report_input_read(&report->inputs[SIDE_NEW], &options->input, new, NULL, error) ||
      (old->count && !report_input_read(&report->inputs[SIDE_OLD], &options->input, old,
                                        &report->inputs[SIDE_NEW], error)))
    return false;
  const struct report_input *input = report->inputs;
  if (options->shows_timeline && view_is_of_heap(&input->view, &input->profile))
    return error_set(
        error,
        "a heap profile has no timeline; record it with --every, and choose a moment with --to");
  for (int side = 0; old->count && side < SIDE_COUNT; side++)
    report->inputs[side].view.compared = &report->inputs[!side].profile;
  if (options->format < REPORT_PPROF && !build_tree(report)) return error_out_of_memory(error);
  if (options->format == REPORT_PPROF && options->input.view.group)
    log_line(
        "warning: --group has no effect on pprof, whose samples have tags; choose with pprof's "
        "-tagroot");
  if (!output_file_open(&output, options->output, 0666, error)) return false;
  if (options->format >= REPORT_PPROF && isatty(output.fd))
    return error_set(error, "this format is not for a terminal; give -o FILE");

  AUTO_CLOSE int fd = dup(output.fd);
  FILE *out = fdopen(fd, "w");
  if (!out) return output_file_fail(&output, fd < 0 ? EMFILE : ENOMEM, error);
  take_fd(&fd);
  bool is_complete = write_format(report, out, error), has_failed = ferror(out);
  if (fclose(out) || has_failed) return output_file_fail(&output, errno, error);
  return is_complete && output_file_publish(&output, error);
}

static int run_command(int argc, char **argv, bool is_diff) {
  struct report report = {0};
  struct error error;
  report_options_parse(&report.options, argc, argv, is_diff);
  bool is_done = run(&report, &error);
  if (!is_done) log_line("%s", error.message);
  free(report.tree.leaves);
  call_tree_deinit(&report.tree);
  for (int side = 0; side < SIDE_COUNT; side++) report_input_deinit(&report.inputs[side]);
  input_options_deinit(&report.options.input);
  VECTOR_FREE(&report.options.old_traces);
  return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int report_main(int argc, char **argv) { return run_command(argc, argv, false); }

int diff_main(int argc, char **argv) { return run_command(argc, argv, true); }
