#include "src/cli/options/session_flags.h"

void session_flags_take_frames(struct frame_options *frames, const struct arguments *arguments) {
  if (arguments_is(arguments, "symbol-dir"))
    arguments_folder(arguments, frames->symbol_folders, sizeof frames->symbol_folders);
  if (arguments_is(arguments, "no-inline")) frames->hides_inlined = true;
  if (arguments_is(arguments, "no-runtimes")) frames->hides_runtimes = true;
}

void session_flags_take(struct session_options *options, own_globs *globs,
                        const struct arguments *arguments) {
  if (arguments_is(arguments, "out")) options->output = optarg;
  if (arguments_is(arguments, "time")) options->duration_ms = arguments_duration_ms(arguments);
  if (arguments_is(arguments, "wait")) options->waits_for_descendants = true;
  if (arguments_is(arguments, "kill-after"))
    options->kill_after_ms = arguments_duration_ms(arguments);
  if (arguments_is(arguments, "quiet")) options->is_quiet = true;
  if (arguments_is(arguments, "mine")) own_globs_take(globs, arguments);
}
