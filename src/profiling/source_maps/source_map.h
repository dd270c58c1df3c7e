// Parses a source map of ECMA-426, and checks it against the code that ran.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/source_maps/position_table.h"
#include "src/profiling/source_maps/script_code.h"

// That of a large application's whole bundle has about a third of each.
enum { MAX_SOURCE_MAP_BYTES = 64 << 20, MAX_SOURCE_MAP_ROWS = 4 << 20 };

// Appends the bytes of a position_table. The sources are relative to the file at `base`. Returns
// null, or what is wrong with the map.
const char *source_map_parse(struct cursor text, const char *base, struct buffer *table);

// The same for a data: URL, which it overwrites.
const char *source_map_parse_data_url(char *url, const char *base, struct buffer *table);

// Whether the map was made for this code. A map has no checksum, but its rows lie at the edges of
// the code's words, as those of another build do only by chance.
bool source_map_fits(const struct position_table *table, const struct script_code *code);
