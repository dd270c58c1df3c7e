// The flags that the commands which run a session share.
#pragma once

#include "src/cli/options/own_globs.h"
#include "src/session/session.h"

#define ENDING_FLAGS_HELP                                                              \
  "      --kill-after TIME How long a command that we end has to exit. Default: 15s\n" \
  "      --wait            Record until the command's descendants have ended too.\n"

// Each takes the last flag if that is one for its struct, and ignores any other.
void session_flags_take_frames(struct frame_options *frames, const struct arguments *arguments);
void session_flags_take(struct session_options *options, own_globs *globs,
                        const struct arguments *arguments);
