// tperf report and tperf diff: read traces, and write them in one of the formats.
#include <errno.h>

#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/report_options.h"
#include "src/session/output_file.h"

static bool run(struct report_command *command, struct error *error) {
  struct report_options *options = &command->report.options;
  AUTO_BUFFER struct buffer names = {0};
  // The formats for people name the traces themselves.
  if (command->has_guessed_sides && !command->format->is_for_people)
    log_line("by their names, the old traces are %s",
             trace_paths_describe(&options->traces[SIDE_OLD], true, &names));
  AUTO_OUTPUT_FILE struct output_file output = {0};
  if (!trace_paths_check_output(&options->traces[SIDE_NEW], command->output, error) ||
      !trace_paths_check_output(&options->traces[SIDE_OLD], command->output, error) ||
      !report_read(&command->report, error) ||
      !output_file_open(&output, command->output, 0666, error))
    return false;
  if (command->format->needs_file && isatty(output.fd))
    return error_set(error, "this format is not for a terminal; give -o FILE");

  AUTO_CLOSE int fd = dup(output.fd);
  FILE *out = options->style.out = fdopen(fd, "w");
  if (!out) return output_file_fail(&output, fd < 0 ? EMFILE : ENOMEM, error);
  take_fd(&fd);
  options->style.has_color = arguments_allow_color(out);
  bool is_complete = command->format->write(&command->report, error), has_failed = ferror(out);
  if (fclose(out) || has_failed) return output_file_fail(&output, errno, error);
  return is_complete && output_file_publish(&output, error);
}

static int run_command(int argc, char **argv, bool is_diff) {
  struct report_command command = {0};
  struct error error;
  report_options_parse(&command, argc, argv, is_diff);
  bool is_done = run(&command, &error);
  if (!is_done) log_line("%s", error.message);
  report_deinit(&command.report);
  return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

int report_main(int argc, char **argv) { return run_command(argc, argv, false); }

int diff_main(int argc, char **argv) { return run_command(argc, argv, true); }
