// The heap library as a file in memory: the one that the static build carries, for which
// client/carried.h has the library's side, or else a copy of the installed one, for attaching.
#pragma once

#include "src/profiling/process/address_space.h"
#include "src/profiling/process/held_file.h"

// The file, which is made at the first call and stays open. Negative, with errno set, on failure.
int carried_library_open(void);

// From now on, processes that have the library give it to no new program.
void carried_library_withdraw(void);

// A process that we attach to has a copy of its own. This makes a mapping of that one of ours.
void carried_library_stand_in(struct mapping_report *report);

// Null unless the mapped file is the library. No path leads to it, and a plain user may not open it
// through a process's mappings.
struct held_file *carried_library_hold(struct held_files *files, const struct mapped_file *file);
