#include "src/cli/options/session_flags.h"

void session_flags_take_frames(struct frame_options *frames, const struct arguments *arguments,
                               int option) {
  if (option == FLAG_SYMBOL_DIR)
    arguments_folder(arguments, frames->symbol_folders, sizeof frames->symbol_folders);
  if (option == FLAG_NO_INLINE) frames->hides_inlined = true;
  if (option == FLAG_NO_RUNTIMES) frames->hides_runtimes = true;
}

void session_flags_take(struct session_options *options, own_globs *globs,
                        const struct arguments *arguments, int option) {
  if (option == 'o') options->output = optarg;
  if (option == 't') options->duration_ms = arguments_duration_ms(arguments);
  if (option == FLAG_WAIT) options->waits_for_descendants = true;
  if (option == FLAG_KILL_AFTER) options->kill_after_ms = arguments_duration_ms(arguments);
  if (option == 'q') options->is_quiet = true;
  if (option == FLAG_MINE) own_globs_take(globs, arguments);
}
