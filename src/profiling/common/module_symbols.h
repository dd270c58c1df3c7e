// Encodes the packet that gives a module's addresses their functions, files and lines.
#pragma once

#include "src/profiling/symbols/symbol_table.h"

// A module's addresses go into several packets of about this size.
enum { MODULE_SYMBOLS_PACKET_BYTES = 32 * 1024 };

// Starts the packet afresh. Pass the result to wire_end.
size_t module_symbols_begin(struct buffer *packet, const char *path, const void *build_id,
                            size_t build_id_bytes);

// Takes the innermost inlined function first. Names may be mangled, and hold any bytes.
void module_symbols_add(struct buffer *packet, uint64_t address, const struct source_line *lines,
                        size_t count);
