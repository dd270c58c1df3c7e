// The flags that the commands which run a session share.
#pragma once

#include "src/cli/options/own_globs.h"
#include "src/session/session.h"

#define ENDING_FLAGS_HELP                                                              \
  "      --kill-after TIME How long a command that we end has to exit. Default: 15s\n" \
  "      --wait            Record until the command's descendants have ended too.\n"

// These come after the numbers of any command's own flags.
enum {
  FLAG_SYMBOL_DIR = 1024,
  FLAG_NO_INLINE,
  FLAG_NO_RUNTIMES,
  FLAG_WAIT,
  FLAG_KILL_AFTER,
  FLAG_MINE
};

// clang-format off
#define FRAME_FLAGS                                         \
  {"symbol-dir", required_argument, NULL, FLAG_SYMBOL_DIR}, \
  {"no-inline", no_argument, NULL, FLAG_NO_INLINE},         \
  {"no-runtimes", no_argument, NULL, FLAG_NO_RUNTIMES}

#define SESSION_FLAGS                                       \
  {"out", required_argument, NULL, 'o'},                    \
  {"output", required_argument, NULL, 'o'},                 \
  {"time", required_argument, NULL, 't'},                   \
  {"wait", no_argument, NULL, FLAG_WAIT},                   \
  {"kill-after", required_argument, NULL, FLAG_KILL_AFTER}, \
  {"quiet", no_argument, NULL, 'q'},                        \
  {"mine", required_argument, NULL, FLAG_MINE}
// clang-format on

// Each takes the flags of one of those two lists, and passes over any other.
void session_flags_take_frames(struct frame_options *frames, const struct arguments *arguments,
                               int option);
void session_flags_take(struct session_options *options, own_globs *globs,
                        const struct arguments *arguments, int option);
