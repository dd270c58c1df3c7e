// Takes the terminal, draws on it and reads its keys. It is given back as it was, even if we crash
// or are killed. Only the sequences that all of today's terminals share are used, so this needs
// neither a database of terminals nor a locale.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "src/base/buffer.h"

// All zeros is a terminal that has not been taken.
struct terminal {
  bool is_taken;
  int rows, columns;
  struct buffer frame;  // What has been drawn and not yet shown.
  char input[64];       // What has been typed and not yet read.
  pid_t restorer;       // A process that restores the terminal if we die.
  int exit_pipe;        // Its closing tells the restorer of that.
  int messages;         // A memory file that takes stderr while we draw.
  int old_stderr;
};

// Whether the standard input and output are a terminal on which we can draw.
bool terminal_is_usable(void);

bool terminal_take(struct terminal *terminal);
void terminal_give_back(struct terminal *terminal);

// Whether the screen must be drawn again, since its size has changed or we were suspended.
bool terminal_has_changed(struct terminal *terminal);

enum terminal_look { LOOK_NORMAL = 0, LOOK_BOLD = 1, LOOK_DIM = 2, LOOK_REVERSE = 7 };

// The text is UTF-8 with no controls. It ends at the edge if it is too long.
void terminal_draw_line(struct terminal *terminal, int row, enum terminal_look look,
                        const char *text);
// Replaces the screen with the lines that were drawn since the last call.
void terminal_show(struct terminal *terminal);

// Any other key is its byte.
enum {
  KEY_UP = 256,
  KEY_DOWN,
  KEY_RIGHT,
  KEY_LEFT,
  KEY_PAGE_UP,
  KEY_PAGE_DOWN,
  KEY_HOME,
  KEY_OTHER
};
enum { KEY_NONE = 0, KEY_ESCAPE = 27, KEY_BACKSPACE = 127 };

// It does not wait.
int terminal_read_key(struct terminal *terminal);
