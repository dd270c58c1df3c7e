// Inflates compressed ELF sections. libelf knows zstd only from version 0.189 on, and for zlib it
// takes three times as long as libdeflate.
#pragma once

#include <gelf.h>
#include <stdbool.h>

bool compressed_section_is_zstd(Elf_Scn *section);

struct compressed_section {
  int fd;
  uint64_t offset;  // Of the compressed bytes, in the file.
  uint64_t packed_bytes;
  uint64_t size;  // Once it is inflated.
  uint32_t type;
};

// Reads only the section's header. False if the section is not compressed.
bool compressed_section_describe(int fd, Elf *elf, Elf_Scn *section,
                                 struct compressed_section *described);
bool compressed_section_is_known(const struct compressed_section *section);

enum { INFLATED_PIECE_BYTES = 1024 * 1024 };
typedef bool piece_sink(void *context, uint64_t offset, const uint8_t *bytes, size_t size);

// Where a later run can go on with a large section in zlib, so that even runs that are each cut
// short come to its end. All zeros is its start.
struct resume_point {
  uint64_t packed_bits;  // Up to the start of one of deflate's blocks.
  uint64_t offset;       // Of what that block gives. The sink has had the piece which holds that.
  uint32_t checksum;     // Up to the end of that piece.
  uint32_t window_bytes;
  uint8_t window[32 * 1024];
};

// Inflates a section of any size in little memory. Each piece but the last is a multiple of
// INFLATED_PIECE_BYTES, and the last comes only if the whole section is sound. The point moves on
// now and then.
bool compressed_section_stream(const struct compressed_section *section, struct resume_point *point,
                               piece_sink *sink, void *context);

// Has libelf and libdw see these bytes, which stay the caller's, as the section's plain contents.
bool compressed_section_replace(Elf_Scn *section, void *bytes, size_t size);

// Inflates a section, so that libelf and libdw see it as a plain one. Returns its bytes, which the
// caller frees once the file is closed. Null if it is damaged, or larger than `*budget_bytes`, from
// which its size is otherwise taken.
void *compressed_section_inflate(Elf *elf, Elf_Scn *section, uint64_t *budget_bytes);

// For a file that libdw opens by itself. Takes over the descriptor, and returns it if the file has
// no section in zstd. Otherwise returns a copy in memory with those sections inflated, or -1. The
// copy's size is taken from `*budget_bytes`.
int compressed_sections_inflate_file(int fd, uint64_t *budget_bytes);
