// A folder for the files in which a command's runtimes name their code. It goes when we end, even
// if we are killed: a small process waits for that. A runtime that starts later finds no folder,
// and so writes nothing.
#pragma once

#include <sys/types.h>

// All zeros is none.
struct jit_folder {
  char *path;
  pid_t remover;
};

// Leaves it none if no place will do. It forks, so it comes before any thread.
void jit_folder_init(struct jit_folder *folder);
void jit_folder_deinit(struct jit_folder *folder);
