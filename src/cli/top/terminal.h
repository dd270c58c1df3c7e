// Takes the terminal for ncurses, and gives it back as it was, even if we crash or are killed.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// All zeros is a terminal that has not been taken.
struct terminal {
  struct screen *screen;
  pid_t restorer;  // A process that restores the terminal if we die.
  int exit_pipe;   // Its closing tells the restorer of that.
  int messages;    // A memory file that takes stderr while we draw.
  int old_stderr;
};

// Whether the standard input and output are a terminal on which we can draw.
bool terminal_is_usable(void);

bool terminal_take(struct terminal *terminal);
void terminal_give_back(struct terminal *terminal);
