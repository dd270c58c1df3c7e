// The source text that a page embeds: only the lines near those that have samples, since a page is
// shared.
#pragma once

#include "src/report/formats.h"

// Prints the member `source` of the page's data, after a comma. The tree has a frame for each line.
// False when out of memory.
bool page_source_print(const struct page *page, const struct call_tree *tree, FILE *out);
