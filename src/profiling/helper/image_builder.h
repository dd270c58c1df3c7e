// Writes the image of an ELF file and its debug files.
#pragma once

#include "src/profiling/cache/cache_entry.h"
#include "src/profiling/debug_files/debug_files.h"
#include "src/profiling/helper/protocol.h"

// Returns a memory file, which may be a copy from the cache, or -1. Either way the reply may name a
// problem.
int image_build(const struct elf_file *binary, struct debug_search *search,
                const struct cache_user *user, struct file_reply *reply);
