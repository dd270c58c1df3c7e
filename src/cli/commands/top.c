// tperf top: records in parts of a second, into no file, and shows each.
#include <errno.h>

#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/top/terminal.h"
#include "src/cli/top/top_screen.h"
#include "src/session/record_job.h"

// Keys are polled, since libuv would make the terminal non-blocking for our shell too.
enum { PART_MS = 1000, KEYS_MS = 30 };

struct top {
  struct record_job job;
  struct top_table table;
  struct terminal terminal;
  struct top_screen screen;
  uv_timer_t *keys;
  size_t parts;
};

static void end(struct top *top) {
  if (!top->job.recording.control.has_enough) run_control_end(&top->job.recording.control);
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

static void on_profile(struct recording *recording, struct profile *profile) {
  struct top *top = CONTAINER_OF(recording, struct top, job.recording);
  bool is_live = recording->keeps_terminal;
  top->parts++;
  if (top->screen.is_paused || (recording->control.has_enough && (is_live || !profile->samples)))
    return;
  if (!top_table_add(&top->table, profile, is_live ? TOP_SECONDS : 1)) {
    error_out_of_memory(&recording->failure);
    terminal_give_back(&top->terminal);
  } else if (!is_live) {
    print_table(top);
  } else if (top->terminal.screen) {
    top_screen_draw(&top->screen, &top->table);
  }
}

// The first call comes once the command has started, so that a failure of that is seen.
static void on_keys(uv_timer_t *timer) {
  struct top *top = timer->data;
  struct recording *recording = &top->job.recording;
  bool goes_on = !recording->control.has_enough && !*recording->failure.message;
  if (goes_on && !top->terminal.screen) {
    goes_on = terminal_take(&top->terminal) ||
              error_set(&recording->failure,
                        "cannot draw on this terminal; check TERM, or pipe the output into cat");
    if (goes_on) top_screen_draw(&top->screen, &top->table);
  }
  if (goes_on && top_screen_read_keys(&top->screen, &top->table)) return;
  uv_timer_stop(timer);
  terminal_give_back(&top->terminal);
  end(top);
}

static bool run(struct top *top, int *status, struct error *error) {
  struct recording *recording = &top->job.recording;
  top->job.options.output = "/dev/null";
  top->job.options.overrides.hides_inlined = true;
  *recording = (struct recording){.is_quiet = true,
                                  .keeps_profile = true,
                                  .rotation.period_ms = PART_MS,
                                  .on_profile = on_profile,
                                  .keeps_terminal = terminal_is_usable()};
  if (!record_job_start(&top->job, error)) return false;
  if (recording->keeps_terminal) {
    if (!(top->keys = handle_new_timer(&recording->loop, top))) return error_out_of_memory(error);
    uv_timer_start(top->keys, on_keys, 0, KEYS_MS);
  }
  return record_job_run(&top->job, status, error);
}

int top_main(int argc, char **argv) {
  struct top top = {0};
  struct error error;
  int status = EXIT_FAILURE;
  record_options_parse(&top.job.options, argc, argv, RECORD_FOR_TOP);
  output_file_require_stdout();
  bool has_run = run(&top, &status, &error);
  terminal_give_back(&top.terminal);
  if (!has_run) log_line("%s", error.message);
  handle_close(top.keys);
  record_job_deinit(&top.job);
  top_screen_deinit(&top.screen);
  top_table_deinit(&top.table);
  return status;
}
