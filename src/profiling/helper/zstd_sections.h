// Inflates the ELF sections that are compressed with zstd, which libelf does only from version
// 0.189 on.
#pragma once

#include <gelf.h>
#include <stdbool.h>

bool zstd_section_is_compressed(Elf_Scn *section);

// From now on libelf, and libdw above it, see a plain section. Returns its bytes, which the caller
// frees once the file is closed. Null if it is damaged, or larger than `*budget_bytes`, from which
// its size is otherwise taken.
void *zstd_section_inflate(Elf *elf, Elf_Scn *section, uint64_t *budget_bytes);

// For a file that libdw opens by itself. Takes over the descriptor, and returns it if the file has
// no such section. Otherwise returns a copy in memory with those sections inflated, or -1. The
// copy's size is taken from `*budget_bytes`.
int zstd_sections_inflate_file(int fd, uint64_t *budget_bytes);
