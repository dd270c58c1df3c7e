// Writes the data of the HTML page as JSON, whose members data.js describes. A function that
// returns false ran out of memory.
#pragma once

#include "src/report/text/text.h"

// page_data.c builds the page's tree in `text`, and uses up the report's timeline. The tree has
// a frame for each line, and is left with the weights that the page shows of the new side at first.
bool page_data_print(struct report *report, struct text_report *text, FILE *out);

// page_source.c prints the member `source`, after a comma. Only the lines near those with samples
// are embedded, since a page is shared.
bool page_source_print(const struct report *report, const struct call_tree *tree, FILE *out);

// The same for the tables of waits, if the profile has any.
bool page_waits_print(const struct report *report, FILE *out);
