// Inflates compressed ELF sections. libelf knows zstd only from version 0.189 on, and for zlib it
// takes three times as long as libdeflate.
#pragma once

#include <gelf.h>
#include <stdbool.h>

bool compressed_section_is_zstd(Elf_Scn *section);

// Inflates a section, so that libelf and libdw see it as a plain one. Returns its bytes, which the
// caller frees once the file is closed. Null if it is damaged, or larger than `*budget_bytes`, from
// which its size is otherwise taken.
void *compressed_section_inflate(Elf *elf, Elf_Scn *section, uint64_t *budget_bytes);

// For a file that libdw opens by itself. Takes over the descriptor, and returns it if the file has
// no section in zstd. Otherwise returns a copy in memory with those sections inflated, or -1. The
// copy's size is taken from `*budget_bytes`.
int compressed_sections_inflate_file(int fd, uint64_t *budget_bytes);
