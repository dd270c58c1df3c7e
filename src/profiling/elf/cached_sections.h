// Keeps a file's compressed DWARF inflated in the cache, and shows that to libdw. A block is mapped
// and checked only when libdw first reads it, so a large file costs only the parts that are needed.
// That takes over SIGSEGV and SIGBUS for good, so it is for a helper that serves one request.
#pragma once

#include "src/profiling/cache/cache_entry.h"
#include "src/profiling/elf/elf_file.h"

struct cached_sections;

// Opens the file's entry, and makes room for it. Null if the file has no compressed section, or if
// there is no cache. What it returns is never freed.
struct cached_sections *cached_sections_open(const struct elf_file *file,
                                             const struct cache_user *user);

// Inflates the sections that the entry lacks, which needs no privileges. Afterwards libelf sees
// them as plain ones, but for those that are damaged or could not be written. Null does nothing.
void cached_sections_attach(struct cached_sections *sections);

// Has a large mapped file's own pages come and go in the same way, with or without a cache. The
// kernel would map up to 2 MiB around each byte that libdw reads, and keep it.
void cached_sections_page_file(const struct elf_file *file);
