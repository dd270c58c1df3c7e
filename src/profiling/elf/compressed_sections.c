#include "src/profiling/elf/compressed_sections.h"

#include <libdeflate.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <zstd.h>

#include "src/base/hash_map.h"
#include "src/base/macros.h"
#include "src/profiling/elf/section_stream.h"

enum { COMPRESSED_WITH_ZSTD = 2 };  // ELFCOMPRESS_ZSTD, which elf.h has from glibc 2.37 on.
// libdeflate needs all of a section in memory, so a larger one is left to zlib.
#define MAX_AT_ONCE_BYTES (64 * MIB)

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

bool compressed_section_describe(int fd, Elf *elf, Elf_Scn *section,
                                 struct compressed_section *described) {
  GElf_Shdr header;
  union {
    Elf32_Chdr small;
    Elf64_Chdr large;
  } start;
  size_t bytes = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
  if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
      !(header.sh_flags & SHF_COMPRESSED) || header.sh_size < bytes ||
      pread(fd, &start, bytes, (off_t)header.sh_offset) != (ssize_t)bytes) {
    return false;
  }
  *described = (struct compressed_section){
      fd, header.sh_offset + bytes, header.sh_size - bytes,
      bytes == sizeof start.large ? start.large.ch_size : start.small.ch_size, start.small.ch_type};
  return true;
}

bool compressed_section_is_known(const struct compressed_section *section) {
  return section->type == ELFCOMPRESS_ZLIB || section->type == COMPRESSED_WITH_ZSTD;
}

static bool inflate_at_once(const struct compressed_section *section, piece_sink *sink,
                            void *context) {
  AUTO_FREE uint8_t *in = malloc(section->packed_bytes), *out = malloc(section->size);
  return in && out &&
         pread(section->fd, in, section->packed_bytes, (off_t)section->offset) ==
             (ssize_t)section->packed_bytes &&
         inflate_bytes(section->type, in, section->packed_bytes, out, section->size) &&
         sink(context, 0, out, section->size);
}

bool compressed_section_stream(const struct compressed_section *section, struct resume_point *point,
                               piece_sink *sink, void *context) {
  if (!compressed_section_is_known(section)) return false;
  if (MAX(section->size, section->packed_bytes) <= MAX_AT_ONCE_BYTES)
    return inflate_at_once(section, sink, context);
  return section_stream_run(section, point, sink, context);
}

// Without its flag, a section of a mapped file is not copied for the sake of alignment.
bool compressed_section_replace(Elf_Scn *section, void *bytes, size_t size) {
  GElf_Shdr former;
  if (!gelf_getshdr(section, &former)) return false;
  GElf_Shdr header = former;
  header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
  Elf_Data *data = gelf_update_shdr(section, &header) ? elf_getdata(section, NULL) : NULL;
  header.sh_size = size;
  if (!data || !gelf_update_shdr(section, &header)) {
    gelf_update_shdr(section, &former);
    return false;
  }
  // Newer versions of libdw take the second.
  Elf_Data *views[] = {data, elf_rawdata(section, NULL)};
  for (size_t i = 0; i < COUNT_OF(views) && views[i]; i++) {
    views[i]->d_buf = bytes;
    views[i]->d_size = size;
    views[i]->d_type = ELF_T_BYTE;
  }
  return true;
}

void *compressed_section_inflate(Elf *elf, Elf_Scn *section, uint64_t *budget_bytes) {
  GElf_Chdr compression;
  const Elf_Data *data = elf_getdata(section, NULL);
  if (!data || !gelf_getchdr(section, &compression) || compression.ch_size > *budget_bytes)
    return NULL;
  size_t skipped = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT), size = compression.ch_size;
  uint8_t *bytes = malloc(MAX(size, 1));
  if (!bytes ||
      !inflate_bytes(compression.ch_type, (uint8_t *)data->d_buf + skipped, data->d_size - skipped,
                     bytes, size) ||
      !compressed_section_replace(section, bytes, size)) {
    free(bytes);
    return NULL;
  }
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
