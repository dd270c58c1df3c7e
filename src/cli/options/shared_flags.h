// The flags that several commands share. A mistake in one ends the process.
#pragma once

#include "src/cli/options/arguments.h"
#include "src/profiling/common/labels.h"
#include "src/report/analysis/suppressions.h"
#include "src/session/session.h"

#define ENDING_FLAGS_HELP                                                              \
  "      --kill-after TIME How long a command that we end has to exit. Default: 15s\n" \
  "      --wait            Record until the command's descendants have ended too.\n"
#define LABEL_HELP \
  "      --label KEY=VALUE Put this into the trace, beside the host's name. May be repeated.\n"
#define NO_TASKS_HELP "      --no-tasks        Leave out asyncio's tasks and goroutines.\n"
#define OWN_GLOBS_HELP \
  "      --mine GLOB       Your own code, by function, file, folder or module. May be repeated.\n"

// The values of --mine, with which users say what is their own code.
enum { MAX_OWN_GLOBS = 64 };
typedef const char *own_globs[MAX_OWN_GLOBS + 1];

// Each takes the last flag if that is one for its struct, and ignores any other.
void shared_flags_take_session(struct session_options *options, const struct arguments *arguments);
void shared_flags_take_frames(struct frame_options *frames, const struct arguments *arguments);
void shared_flags_take_labels(struct labels *labels, const struct arguments *arguments);
void shared_flags_take_globs(own_globs *globs, const struct arguments *arguments);
void shared_flags_take_suppressions(struct suppressions *suppressions,
                                    const struct arguments *arguments);

static inline const char *const *own_globs_for_view(const own_globs *globs) {
  return **globs ? *globs : NULL;
}
