// Finds the files that hold a binary's symbols and DWARF, where gdb would. A file counts only if
// its build id, or for a binary with none its checksum, matches.
#pragma once

#include "src/profiling/debug_files/file_rights.h"
#include "src/profiling/elf/elf_file.h"

struct debug_search {
  int root;             // The profiled process's root folder, or -1.
  const char *path;     // The binary's, below that root.
  const char *folders;  // More places, below our own root, separated by colons.
  // The profiled process's rights. With null, our own root and rights are used.
  const struct file_rights *rights;
  const char *problem;  // Set by a search that gave up, because the folders were too large.
};

bool debug_files_open_separate(struct debug_search *search, const struct elf_file *binary,
                               struct elf_file *debug);

// Opens the symbols that a binary carries compressed, known as MiniDebugInfo.
bool debug_files_open_embedded(const struct elf_file *binary, struct elf_file *debug);

// The build id of the file that `debug` shares through dwz. The size is zero if it names none.
struct build_id debug_files_shared_id(const struct elf_file *debug);

// Opens the file into which dwz moved what `debug` shares with others.
bool debug_files_open_shared(struct debug_search *search, const struct elf_file *debug,
                             struct elf_file *shared);
