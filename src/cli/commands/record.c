// tperf record: a session of linux.perf sources that ends with a summary.
#include "src/cli/commands/commands.h"
#include "src/cli/commands/record_summary.h"
#include "src/cli/options/record_options.h"

static bool summarize(struct session *session, struct trace_part *part UNUSED, bool is_last,
                      struct error *error UNUSED) {
  struct record_options *options = CONTAINER_OF(session, struct record_options, session.base);
  if (is_last && !session->options.is_quiet)
    record_summary_print(&options->session, own_globs_for_view(&options->own_globs));
  return true;
}

int record_main(int argc, char **argv) {
  struct record_options options = {.session.base.sink.take_part = summarize};
  record_options_parse(&options, argc, argv, false);
  return perf_session_run(&options.session);
}
