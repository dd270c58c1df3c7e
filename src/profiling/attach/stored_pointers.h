// Finds the pointers to hooked functions that a program has stored as it ran, such as a table's
// function for freeing its items. Blocks that are freed through one would seem to leak.
#pragma once

#include "src/profiling/attach/library_image.h"
#include "src/profiling/memory/attach_protocol.h"

typedef VECTOR(uint64_t) word_addresses;

// Reads the process's own written pages while it runs, but for those of the library at `base`.
// False when out of memory, or as soon as the socket `lifeline` can be read.
bool stored_pointers_find(const struct process_view *process, const struct library_image *image,
                          uint64_t base, const struct heap_attachment *attachment, int lifeline,
                          word_addresses *found);
