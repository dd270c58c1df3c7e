// Whether `tperf record` takes the capture by stopping. That is settled before the command is
// forked, since it then gets a tracer for its parent.
#pragma once

#include "src/cli/options/record_options.h"

enum stop_reason {
  STOP_UNUSED,
  STOP_ASKED_FOR,
  STOP_FOR_LACK_OF_RIGHTS,
  STOP_FOR_FAILURE,
  STOP_FOR_PYTHON
};

// For a recording of this one source. With STOP_FOR_FAILURE, `perf_failure` says why perf events
// cannot start. If nothing at all can record it, this sets the error too.
bool stop_choice_make(const struct record_options *options, const Pb__DataSourceConfig *source,
                      enum stop_reason *reason, struct error *perf_failure, struct error *error);

// One line that says why, what it costs, and how to get a better capture.
void stop_choice_print(enum stop_reason reason, const struct error *perf_failure, bool has_waits);
