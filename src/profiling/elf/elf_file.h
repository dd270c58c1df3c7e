// An ELF file opened with libelf, which reads each section whole unless the file is mapped.
#pragma once

#include <gelf.h>

#include "src/base/hash_map.h"
#include "src/profiling/elf/elf_types.h"

// No section that we load for unwinding or for names is larger, before or after inflating it.
#define MAX_SECTION_BYTES (UINT64_C(256) << 20)

struct elf_file {
  int fd;
  Elf *elf;  // Null if not open.
  GElf_Ehdr header;
  uint64_t size;
  struct build_id build_id;
  struct hash_map *inflated;  // The bytes of sections that were compressed with zstd, by index.
  bool is_from_our_folders;   // Whether our user chose its folder, not a profiled process.
  bool is_run_only;           // Whether its names, lines and build id must stay out of the trace.
};

// Bytes that last as long as their file is open.
struct elf_bytes {
  const uint8_t *data;  // Null if absent.
  uint64_t size;
  uint64_t address;
};

// Takes over the descriptor, which may be -1.
bool elf_file_open(struct elf_file *file, int fd);
// Opens the file again, so that only the pages that are used are read. Cutting it short then raises
// SIGBUS. Bytes that were taken from it before are no longer valid.
void elf_file_map(struct elf_file *file);
void elf_file_close(struct elf_file *file);
#define AUTO_ELF_FILE __attribute__((cleanup(elf_file_close)))

// Finds a section that has contents.
Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
// The same for a section that has no bytes in the file, such as .bss.
bool elf_file_find_zeros(const struct elf_file *file, const char *name, GElf_Shdr *header);
// A section's contents, inflated. ".debug_x" also finds ".zdebug_x".
struct elf_bytes elf_file_section(const struct elf_file *file, const char *name);
// False too for a file that its process may not read, whose DWARF must stay out of the trace.
bool elf_file_has_dwarf(const struct elf_file *file);
// Whether it has what a debug file is for: DWARF, a full symbol table, or strings that dwz shares.
bool elf_file_has_names(const struct elf_file *file);
// Inflates all sections before libdw reads them, within the limit on the helper's heap. False if a
// section is damaged or too large.
bool elf_file_inflate_for_libdw(const struct elf_file *file);
// Whether a section is compressed in a way that we do not know.
bool elf_file_is_unreadable(const struct elf_file *file, const char *name);

bool elf_file_find_segment(const struct elf_file *file, uint32_t type, GElf_Phdr *header);
// At most `limit` of the bytes that are loaded from an address to the end of its segment.
struct elf_bytes elf_file_loaded(const struct elf_file *file, uint64_t address, uint64_t limit);
// A value of the dynamic segment, or zero.
uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag);
