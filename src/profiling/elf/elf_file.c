#include "src/profiling/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <sys/stat.h>

#include "src/base/macros.h"
#include "src/base/text.h"
#include "src/profiling/elf/compressed_sections.h"

static bool open_with(struct elf_file *file, int fd, Elf_Cmd command) {
  *file = (struct elf_file){.fd = fd};
  struct stat status = {0};
  elf_version(EV_CURRENT);
  if (fd >= 0 && !fstat(fd, &status)) file->elf = elf_begin(fd, command, NULL);
  if (gelf_getehdr(file->elf, &file->header)) file->inflated = calloc(1, sizeof *file->inflated);
  if (!file->inflated) {
    elf_end(file->elf);
    file->elf = NULL;
    close_at(&file->fd);
    return false;
  }
  file->size = status.st_size;
  const void *bytes;
  ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);
  if (size > 0 && size <= MAX_BUILD_ID_BYTES) {
    file->build_id.size = size;
    memcpy(file->build_id.bytes, bytes, size);
  }
  return true;
}

bool elf_file_open(struct elf_file *file, int fd) { return open_with(file, fd, ELF_C_READ); }

void elf_file_map(struct elf_file *file) {
  struct elf_file mapped;
  if (!file->elf || !open_with(&mapped, dup(file->fd), ELF_C_READ_MMAP)) return;
  mapped.is_from_our_folders = file->is_from_our_folders;
  mapped.is_run_only = file->is_run_only;
  elf_file_close(file);
  *file = mapped;
}

void elf_file_close(struct elf_file *file) {
  if (!file->elf) return;
  elf_end(file->elf);
  file->elf = NULL;
  close_at(&file->fd);
  hash_map_free_all(file->inflated);
  free(file->inflated);
}

static Elf_Scn *find_section(const struct elf_file *file, const char *name, bool is_of_zeros,
                             GElf_Shdr *header) {
  size_t names;
  if (!file->elf || elf_getshdrstrndx(file->elf, &names)) return NULL;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    if (!gelf_getshdr(section, header) || (header->sh_type == SHT_NOBITS) != is_of_zeros) continue;
    const char *found = elf_strptr(file->elf, names, header->sh_name);
    if (found && !strcmp(found, name)) return section;
  }
  return NULL;
}

Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header) {
  return find_section(file, name, false, header);
}

bool elf_file_find_zeros(const struct elf_file *file, const char *name, GElf_Shdr *header) {
  return find_section(file, name, true, header);
}

static bool inflate(const struct elf_file *file, Elf_Scn *section, uint64_t max_bytes) {
  void *bytes = compressed_section_inflate(file->elf, section, &max_bytes);
  // With no memory to note them, the bytes stay until the helper ends.
  if (bytes) hash_map_put(file->inflated, elf_ndxscn(section), bytes);
  return bytes;
}

bool elf_file_inflate_for_libdw(const struct elf_file *file) {
  GElf_Shdr header;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS) continue;
    // libdw goes on without a section in zlib that is damaged.
    if ((header.sh_flags & SHF_COMPRESSED) && !inflate(file, section, SIZE_MAX) &&
        compressed_section_is_zstd(section))
      return false;
  }
  return true;
}

struct elf_bytes elf_file_section(const struct elf_file *file, const char *name) {
  struct elf_bytes none = {0};
  GElf_Shdr header;
  Elf_Scn *section = elf_file_find_section(file, name, &header);
  bool is_gnu_compressed = !section && text_starts_with(name, ".debug_");
  if (is_gnu_compressed) {
    char other[64];
    snprintf(other, sizeof other, ".z%s", name + 1);
    section = elf_file_find_section(file, other, &header);
  }
  if (!section || header.sh_size > MAX_SECTION_BYTES) return none;
  if (is_gnu_compressed) {
    if ((uint64_t)dwelf_scn_gnu_compressed_size(section) > MAX_SECTION_BYTES ||
        elf_compress_gnu(section, 0, 0) < 0) {
      return none;
    }
  } else if ((header.sh_flags & SHF_COMPRESSED) && !inflate(file, section, MAX_SECTION_BYTES)) {
    return none;
  }
  const Elf_Data *data = elf_getdata(section, NULL);
  return data && data->d_size ? (struct elf_bytes){data->d_buf, data->d_size, header.sh_addr}
                              : none;
}

bool elf_file_has_dwarf(const struct elf_file *file) {
  GElf_Shdr header;
  return !file->is_run_only && (elf_file_find_section(file, ".debug_info", &header) ||
                                elf_file_find_section(file, ".zdebug_info", &header));
}

bool elf_file_has_names(const struct elf_file *file) {
  GElf_Shdr header;
  return elf_file_has_dwarf(file) || elf_file_find_section(file, ".symtab", &header) ||
         elf_file_find_section(file, ".debug_str", &header);
}

bool elf_file_is_unreadable(const struct elf_file *file, const char *name) {
  GElf_Shdr header;
  struct compressed_section compressed;
  Elf_Scn *section = elf_file_find_section(file, name, &header);
  return section && compressed_section_describe(file->fd, file->elf, section, &compressed) &&
         !compressed_section_is_known(&compressed);
}

bool elf_file_find_segment(const struct elf_file *file, uint32_t type, GElf_Phdr *header) {
  for (int i = 0; gelf_getphdr(file->elf, i, header); i++) {
    if (header->p_type == type) return true;
  }
  return false;
}

struct elf_bytes elf_file_loaded(const struct elf_file *file, uint64_t address, uint64_t limit) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
    uint64_t inside = address - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || inside >= segment.p_filesz) continue;
    uint64_t size = MIN(MIN(limit, MAX_SECTION_BYTES), segment.p_filesz - inside);
    const Elf_Data *data =
        elf_getdata_rawchunk(file->elf, (int64_t)(segment.p_offset + inside), size, ELF_T_BYTE);
    if (data) return (struct elf_bytes){data->d_buf, data->d_size, address};
  }
  return (struct elf_bytes){0};
}

uint64_t elf_file_dynamic(const struct elf_file *file, int64_t tag) {
  GElf_Phdr segment;
  if (!elf_file_find_segment(file, PT_DYNAMIC, &segment)) return 0;
  Elf_Data *data = elf_getdata_rawchunk(file->elf, (int64_t)segment.p_offset,
                                        MIN(segment.p_filesz, MIB), ELF_T_DYN);
  GElf_Dyn entry;
  for (int i = 0; data && gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
    if (entry.d_tag == tag) return entry.d_un.d_val;
  }
  return 0;
}
