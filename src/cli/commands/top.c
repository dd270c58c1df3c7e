// tperf top: records in parts of a second, into no file, and shows each.
#include <errno.h>

#include "src/cli/commands/commands.h"
#include "src/cli/options/record_options.h"
#include "src/cli/top/top_screen.h"

enum { PART_MS = 1000 };

struct top {
  struct record_options options;
  struct top_table table;
  struct top_screen screen;
  size_t parts;
};

static void end(struct top *top) {
  struct run_control *control = &top->options.session.base.control;
  if (!control->has_sampling_ended) run_control_end(control);
}

// A reader that has gone, as head does, is no failure.
static void print_table(struct top *top) {
  AUTO_BUFFER struct buffer title = {0};
  printf("%sSecond %zu: %s\n", top->parts > 1 ? "\n" : "", top->parts,
         top_table_title(&top->table, &title));
  if (top->table.text.tree.samples[SIDE_NEW]) text_print_hottest(&top->table.text, false, NULL);
  if (!fflush(stdout)) return;
  if (errno == EPIPE) clearerr(stdout);
  end(top);
}

static bool show_part(struct session *session, struct trace_part *part, bool is_last UNUSED,
                      struct error *error) {
  struct top *top = CONTAINER_OF(session, struct top, options.session.base);
  bool is_live = session->options.keeps_terminal;
  top->parts++;
  if (top->screen.is_paused ||
      (session->control.has_sampling_ended && (is_live || !part->profile.samples)))
    return true;
  if (!top_table_add(&top->table, &part->profile, is_live ? TOP_SECONDS : 1))
    return error_out_of_memory(error);
  if (!is_live) print_table(top);
  if (top->screen.terminal.is_taken) top_screen_draw(&top->screen, &top->table);
  return true;
}

// Keys are polled, since libuv would make the terminal non-blocking for our shell too. The terminal
// is taken only here, once the command has started, so that a failure of that is seen.
static void read_keys(struct session *session) {
  struct top *top = CONTAINER_OF(session, struct top, options.session.base);
  bool goes_on = !session->control.has_sampling_ended && !*session->failure.message;
  if (goes_on && !top->screen.terminal.is_taken) {
    goes_on =
        terminal_take(&top->screen.terminal) ||
        error_set(&session->failure, "cannot draw on this terminal; pipe the output into cat");
    if (goes_on) top_screen_draw(&top->screen, &top->table);
  }
  if (goes_on && top_screen_read_keys(&top->screen, &top->table)) return;
  terminal_give_back(&top->screen.terminal);
  end(top);
}

int top_main(int argc, char **argv) {
  struct top top = {0};
  struct session *session = &top.options.session.base;
  record_options_parse(&top.options, argc, argv, true);
  output_file_require_stdout();
  session->options.is_quiet = true;
  session->options.part_ms = PART_MS;
  session->options.keeps_terminal = terminal_is_usable();
  session->sink =
      (struct session_sink){show_part, session->options.keeps_terminal ? read_keys : NULL};
  int status = perf_session_run(&top.options.session);
  terminal_give_back(&top.screen.terminal);
  top_screen_deinit(&top.screen);
  top_table_deinit(&top.table);
  return status;
}
