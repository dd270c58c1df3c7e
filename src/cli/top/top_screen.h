// Draws the table of `tperf top`, and answers its keys. The terminal must have been taken.
#pragma once

#include "src/cli/top/terminal.h"
#include "src/cli/top/top_table.h"

// Functions are held by their names, since their ids change each second. All zeros is the first
// view.
struct top_screen {
  struct terminal terminal;
  bool is_paused;
  bool sorts_by_total;
  VECTOR(struct buffer) opened;  // The last is the one whose callers are listed.
  struct buffer selected;        // Empty for the first row.
};

void top_screen_draw(struct top_screen *screen, const struct top_table *table);

// Takes the keys that have been pressed, and draws. False if the user has quit.
bool top_screen_read_keys(struct top_screen *screen, const struct top_table *table);

void top_screen_deinit(struct top_screen *screen);
