// Has the runtimes in a command's processes write the files that name their generated code, and
// removes those again. A file that the user has asked a runtime for stays.
#pragma once

#include "src/launch/jit_folder.h"
#include "src/profiling/process/process.h"
#include "src/profiling/runtimes/list.h"

// All zeros is one that does nothing.
struct jit_files {
  struct jit_folder folder;
  char *variables[3 * RUNTIME_ID_LIMIT];  // Additions to the environment, which end with null.
  bool is_asked[RUNTIME_ID_LIMIT];        // Whether a runtime has one among them.
  struct hash_map processes;              // By pid.
};

// False when out of memory. It needs a deinit whether or not this succeeds.
bool jit_files_init(struct jit_files *files);

// For a process that has begun to generate code, and for each of its threads after that.
void jit_files_note(struct jit_files *files, const struct process *process);

// Removes the files, so it comes after the stop.
void jit_files_deinit(struct jit_files *files);
