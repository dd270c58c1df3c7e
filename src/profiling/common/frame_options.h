// How frames are found and named, which the configs of both profilers say alike.
#pragma once

#include "src/profiling/helper/protocol.h"

struct frame_options {
  char symbol_folders[MAX_SYMBOL_FOLDERS_BYTES];  // For debug files. Each is followed by a colon.
  bool hides_inlined;                             // And lines.
  bool hides_runtimes;                            // The frames of languages.
  bool hides_tasks;
};
