// Takes the terminal for ncurses, and gives it back as it was, even if we crash or are killed.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// All zeros is one that we do not have.
struct terminal {
  struct screen *screen;
  pid_t guardian;  // It restores the terminal when the lifeline, a pipe, is closed.
  int lifeline;
  int messages;  // What we log meanwhile waits in this file.
  int old_stderr;
};

// Whether the standard input and output are a terminal on which we can draw.
bool terminal_is_usable(void);

bool terminal_take(struct terminal *terminal);
void terminal_give_back(struct terminal *terminal);
