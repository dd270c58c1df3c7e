#include "src/profiling/elf/compressed_sections.h"

#include <libdeflate.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <zstd.h>

#include "src/base/hash_map.h"
#include "src/base/macros.h"

enum { COMPRESSED_WITH_ZSTD = 2 };  // ELFCOMPRESS_ZSTD, which elf.h has from glibc 2.37 on.

bool compressed_section_is_zstd(Elf_Scn *section) {
  GElf_Chdr compression;
  return gelf_getchdr(section, &compression) && compression.ch_type == COMPRESSED_WITH_ZSTD;
}

static bool inflate_bytes(uint32_t type, const uint8_t *in, size_t in_bytes, uint8_t *out,
                          size_t size) {
  if (type == COMPRESSED_WITH_ZSTD) return ZSTD_decompress(out, size, in, in_bytes) == size;
  struct libdeflate_decompressor *inflater =
      type == ELFCOMPRESS_ZLIB ? libdeflate_alloc_decompressor() : NULL;
  bool is_done = inflater && !libdeflate_zlib_decompress(inflater, in, in_bytes, out, size, NULL);
  libdeflate_free_decompressor(inflater);
  return is_done;
}

void *compressed_section_inflate(Elf *elf, Elf_Scn *section, uint64_t *budget_bytes) {
  GElf_Shdr header;
  GElf_Chdr compression;
  Elf_Data *data = elf_getdata(section, NULL);
  if (!data || !gelf_getshdr(section, &header) || !gelf_getchdr(section, &compression) ||
      compression.ch_size > *budget_bytes) {
    return NULL;
  }
  size_t skipped = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT), size = compression.ch_size;
  uint8_t *bytes = malloc(MAX(size, 1));
  header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
  header.sh_size = size;
  if (!bytes ||
      !inflate_bytes(compression.ch_type, (uint8_t *)data->d_buf + skipped, data->d_size - skipped,
                     bytes, size) ||
      !gelf_update_shdr(section, &header)) {
    free(bytes);
    return NULL;
  }
  data->d_buf = bytes;
  data->d_size = size;
  data->d_type = ELF_T_BYTE;
  *budget_bytes -= size;
  return bytes;
}

static bool has_compressed_section(int fd) {
  Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
  Elf_Scn *section = elf_nextscn(elf, NULL);
  while (section && !compressed_section_is_zstd(section)) section = elf_nextscn(elf, section);
  elf_end(elf);
  return section;
}

// libelf lays the file out afresh, and a hostile alignment could make that of any size.
static bool inflate_in_place(int fd, uint64_t *budget_bytes) {
  Elf *elf = elf_begin(fd, ELF_C_RDWR, NULL);
  struct hash_map inflated = {0};
  uint64_t left_bytes = *budget_bytes;
  bool is_whole = elf;
  for (Elf_Scn *section = NULL; is_whole && (section = elf_nextscn(elf, section));) {
    elf_getdata(section, NULL);  // Before another section is written over it.
    if (!compressed_section_is_zstd(section)) continue;
    void *bytes = compressed_section_inflate(elf, section, &left_bytes);
    is_whole = bytes && hash_map_put(&inflated, elf_ndxscn(section), bytes);
    if (!is_whole) free(bytes);
  }
  uint64_t size = is_whole ? elf_update(elf, ELF_C_NULL) : -1;
  elf_flagelf(elf, ELF_C_SET, ELF_F_DIRTY);
  is_whole = size <= *budget_bytes && elf_update(elf, ELF_C_WRITE) >= 0;
  if (is_whole) *budget_bytes -= size;
  elf_end(elf);
  hash_map_free_all(&inflated);
  return is_whole;
}

int compressed_sections_inflate_file(int fd, uint64_t *budget_bytes) {
  if (!has_compressed_section(fd)) return fd;
  AUTO_CLOSE int original = fd, copy = memfd_create("inflated", MFD_CLOEXEC);
  struct stat status;
  bool is_copied = !fstat(original, &status) && (uint64_t)status.st_size <= *budget_bytes &&
                   sendfile(copy, original, &(off_t){0}, status.st_size) == status.st_size;
  return is_copied && inflate_in_place(copy, budget_bytes) ? take_fd(&copy) : -1;
}
