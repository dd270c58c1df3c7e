// libdw sets up every unit that comes before the one that it is asked for, and the C library has
// thousands. So it gets a copy of .debug_info that has only the chosen units, at their own offsets,
// with one empty unit in place of each run of others.
#pragma once

#include <elfutils/libdw.h>

#include "src/base/cursor.h"
#include "src/profiling/elf/elf_file.h"

// `starts` has the offsets of the units' headers, in ascending order. `dwarf` is of the file, and
// must not have been asked for a unit yet. Afterwards no reader of the file finds any other unit.
// False, with nothing changed, if they have over `max_bytes` or may refer to other units.
bool chosen_units_keep_only(const struct elf_file *file, Dwarf *dwarf, const uint64_t *starts,
                            size_t count, uint64_t max_bytes);

// Whether a unit whose table of abbreviations starts at the cursor can refer to no other unit.
bool chosen_units_stands_alone(struct cursor abbreviations);
