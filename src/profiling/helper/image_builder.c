#include "src/profiling/helper/image_builder.h"

#include <dwarf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "src/base/file.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/elf/elf_symbols.h"
#include "src/profiling/elf/fde_list.h"
#include "src/profiling/helper/image.h"
#include "src/profiling/helper/image_check.h"
#include "src/profiling/runtimes/finder.h"

struct builder {
  int fd;
  uint64_t size;
  bool failed;
  struct image image;
};

static void add_part(struct builder *builder, enum image_part part, const void *data, size_t size) {
  uint64_t offset = roundup(builder->size, IMAGE_ALIGNMENT);
  builder->image.parts[part].offset = offset;
  builder->image.parts[part].size = size;
  builder->size = offset + size;
  builder->failed |=
      lseek(builder->fd, (off_t)offset, SEEK_SET) < 0 || !file_write_all(builder->fd, data, size);
}

#define ADD_VECTOR(builder, part, vector) \
  add_part(builder, part, (vector)->items, (vector)->count *VECTOR_ITEM_SIZE(vector))

// With a search table, libdw reads only the FDEs that it is asked for. This one claims the same
// address as .eh_frame, so that its entries are plain offsets.
static void add_search_table(struct builder *builder, const fde_list *fdes) {
  AUTO_BUFFER struct buffer table = {0};
  uint8_t encodings[] = {1, DW_EH_PE_udata8, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4};
  uint64_t base = builder->image.eh_frame_address;
  uint32_t count = fdes->count;
  buffer_append(&table, encodings, sizeof encodings);
  buffer_append(&table, &base, sizeof base);
  buffer_append(&table, &count, sizeof count);
  VECTOR_EACH (fde, fdes) {
    buffer_append(&table, (uint32_t[]){fde->start - base, fde->offset}, 2 * sizeof(uint32_t));
  }
  builder->failed |= table.failed;
  add_part(builder, IMAGE_EH_FRAME_HDR, table.data, table.size);
}

static const char section_names[] = "\0.eh_frame_hdr\0.eh_frame\0.debug_frame\0.shstrtab";

// The two classes of ELF have the same fields, in other sizes. libdw takes the size of an address
// from the class.
#define DEFINE_HEADER_WRITER(bits)                                                                \
  static void write_elf##bits##_headers(struct image *image) {                                    \
    struct {                                                                                      \
      Elf##bits##_Ehdr file;                                                                      \
      Elf##bits##_Shdr sections[IMAGE_SECTION_COUNT];                                             \
    } headers = {.file = {                                                                        \
                     .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS##bits, ELFDATA2LSB, \
                                 EV_CURRENT},                                                     \
                     .e_type = ET_DYN,                                                            \
                     .e_machine = cpu_of(image->is_32_bit)->elf_machine,                          \
                     .e_version = EV_CURRENT,                                                     \
                     .e_shoff = sizeof headers.file,                                              \
                     .e_ehsize = sizeof headers.file,                                             \
                     .e_shentsize = sizeof headers.sections[0],                                   \
                     .e_shnum = IMAGE_SECTION_COUNT,                                              \
                     .e_shstrndx = IMAGE_SECTION_COUNT - 1,                                       \
                 }};                                                                              \
    uint32_t name = 1;                                                                            \
    for (int part = IMAGE_EH_FRAME_HDR; part < IMAGE_PART_COUNT; part++) {                        \
      headers.sections[1 + part - IMAGE_EH_FRAME_HDR] = (Elf##bits##_Shdr){                       \
          .sh_name = name,                                                                        \
          .sh_type = part == IMAGE_SECTION_NAMES ? SHT_STRTAB : SHT_PROGBITS,                     \
          .sh_addr = part < IMAGE_DEBUG_FRAME ? image->eh_frame_address : 0,                      \
          .sh_offset = image->parts[part].offset,                                                 \
          .sh_size = image->parts[part].size,                                                     \
      };                                                                                          \
      name += strlen(section_names + name) + 1;                                                   \
    }                                                                                             \
    memcpy(image->elf_headers, &headers, sizeof headers);                                         \
  }
DEFINE_HEADER_WRITER(32)
DEFINE_HEADER_WRITER(64)

static void add_elf_headers(struct builder *builder) {
  add_part(builder, IMAGE_SECTION_NAMES, section_names, sizeof section_names);
  (builder->image.is_32_bit ? write_elf32_headers : write_elf64_headers)(&builder->image);
}

// Libraries may have an entry point that means nothing. A loader needs no library, and has a name
// or, as musl's, starts by marking the outermost frame.
static bool can_start_a_process(const struct elf_file *binary) {
  GElf_Phdr segment;
  if (binary->header.e_type == ET_EXEC || elf_file_find_segment(binary, PT_INTERP, &segment) ||
      (elf_file_dynamic(binary, DT_FLAGS_1) & DF_1_PIE)) {
    return true;
  }
  if (elf_file_dynamic(binary, DT_NEEDED)) return false;
  struct elf_bytes code = elf_file_loaded(binary, binary->header.e_entry, CODE_WINDOW_SIDE);
  struct code_window window = {0};
  if (code.data) memcpy(window.bytes + CODE_WINDOW_SIDE, code.data, code.size);
  return elf_file_dynamic(binary, DT_SONAME) || cpu_clears_frame_pointer(&window);
}

static void describe(struct image *image, const struct elf_file *binary) {
  GElf_Phdr segment;
  size_t count = 0;
  for (int i = 0; count < IMAGE_MAX_SEGMENTS && gelf_getphdr(binary->elf, i, &segment); i++) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) continue;
    image->segments[count++] =
        (struct image_segment){segment.p_offset, segment.p_filesz, segment.p_vaddr};
  }
  if (can_start_a_process(binary)) image->entry = binary->header.e_entry;
  image->is_32_bit = fde_list_is_32_bit(binary);
  // With it, the frames would also get the lines that are found for a user who may read the file.
  if (!binary->is_run_only) image->build_id = binary->build_id;
}

static void add_tables(struct builder *builder, const struct elf_file *binary,
                       const struct elf_file *debug, const struct elf_file *embedded) {
  fde_list eh_fdes = {0}, debug_fdes = {0};
  struct elf_bytes eh_frame = fde_list_find_eh_frame(binary);
  builder->image.eh_frame_address = eh_frame.address;
  add_part(builder, IMAGE_EH_FRAME, eh_frame.data,
           fde_list_collect(binary, eh_frame, true, &eh_fdes, &builder->image.expression_bytes));
  add_search_table(builder, &eh_fdes);
  ADD_VECTOR(builder, IMAGE_EH_FDES, &eh_fdes);

  struct elf_bytes debug_frame = elf_file_section(binary, ".debug_frame");
  if (!debug_frame.data) debug_frame = elf_file_section(debug, ".debug_frame");
  if (!debug_frame.data) debug_frame = elf_file_section(embedded, ".debug_frame");
  add_part(
      builder, IMAGE_DEBUG_FRAME, debug_frame.data,
      fde_list_collect(binary, debug_frame, false, &debug_fdes, &builder->image.expression_bytes));
  ADD_VECTOR(builder, IMAGE_DEBUG_FDES, &debug_fdes);

  struct symbol_collector collector = {0};
  frame_size_list rows = {0};
  runtime_finder_read_functions(binary, &collector, &rows);
  elf_symbols_collect(binary, &collector);
  elf_symbols_collect(embedded, &collector);
  if (binary->is_run_only) {
    symbol_collector_deinit(&collector);
    collector = (struct symbol_collector){0};
  }
  elf_symbols_collect(debug, &collector);
  symbol_collector_finish(&collector, eh_fdes.items, eh_fdes.count);
  builder->image.runtime = runtime_finder_recognize(binary, debug, &collector);
  builder->image.has_dwarf |= rows.count && !binary->is_run_only;
  ADD_VECTOR(builder, IMAGE_FRAME_SIZES, &rows);
  ADD_VECTOR(builder, IMAGE_SYMBOLS, &collector.symbols);
  ADD_VECTOR(builder, IMAGE_STUBS, &collector.stubs);
  add_part(builder, IMAGE_DATA_SYMBOLS, collector.data_symbols.data, collector.data_symbols.size);
  add_part(builder, IMAGE_NAMES, collector.names.data, collector.names.size);
  symbol_collector_deinit(&collector);
  VECTOR_FREE(&rows);
  VECTOR_FREE(&debug_fdes);
  VECTOR_FREE(&eh_fdes);
}

static bool check_kind(const struct elf_file *binary, struct file_reply *reply) {
  if (!binary->elf) return file_reply_fail(reply, FILE_BAD, "it is not an ELF file");
  if ((binary->header.e_machine == cpu.elf_machine ||
       binary->header.e_ident[EI_CLASS] == ELFCLASS32) &&
      binary->header.e_ident[EI_DATA] == ELFDATA2LSB) {
    return true;
  }
  return file_reply_fail(reply, FILE_BAD, "it is not a file for this CPU");
}

static const char *why_unwritten(const struct builder *builder) {
  struct rlimit limit;
  return !getrlimit(RLIMIT_FSIZE, &limit) && builder->size > limit.rlim_cur
             ? "its tables pass ulimit -f, which covers our memory files too; raise it"
             : "there was no memory for its tables";
}

static bool has_usable_dwarf(const struct elf_file *file, struct file_reply *reply) {
  if (file->is_run_only) {
    return file_reply_fail(reply, FILE_OK,
                           "its process may run it but not read it; make it readable, or put a "
                           "copy in a symbol folder");
  }
  if (elf_file_is_unreadable(file, ".debug_info") || elf_file_is_unreadable(file, ".debug_frame")) {
    return file_reply_fail(reply, FILE_OK,
                           "its DWARF is compressed in an unknown way; use zlib or zstd");
  }
  return elf_file_has_dwarf(file);
}

static int write_image(const struct elf_file *binary, const struct elf_file *debug, bool has_dwarf,
                       struct file_reply *reply) {
  AUTO_ELF_FILE struct elf_file embedded = {0};
  if (!elf_file_has_dwarf(binary) && !debug->elf) debug_files_open_embedded(binary, &embedded);
  AUTO_CLOSE int fd = memfd_create("tperf-image", MFD_CLOEXEC);
  struct builder builder = {.fd = fd, .size = sizeof builder.image, .image.has_dwarf = has_dwarf};
  describe(&builder.image, binary);
  add_tables(&builder, binary, debug, &embedded);
  add_elf_headers(&builder);
  if (!builder.image.segments[0].size) {
    file_reply_fail(reply, FILE_BAD, "it has no executable segment");
  } else if (builder.failed || pwrite(fd, &builder.image, sizeof builder.image, 0) < 0) {
    file_reply_fail(reply, FILE_MISSING, why_unwritten(&builder));
  } else {
    return take_fd(&fd);
  }
  return -1;
}

// The search for a debug file comes first every time, so one that is installed later changes the
// key.
int image_build(const struct elf_file *binary, struct debug_search *search,
                const struct cache_user *user, struct file_reply *reply) {
  enum { IMAGE_ID };
  if (!check_kind(binary, reply)) return -1;
  AUTO_ELF_FILE struct elf_file debug = {0};
  if (!elf_file_has_dwarf(binary)) debug_files_open_separate(search, binary, &debug);
  if (search->problem) file_reply_fail(reply, FILE_OK, search->problem);
  AUTO_CACHE_ENTRY struct cache_entry entry;
  cache_entry_open(&entry, user, binary->is_run_only ? CACHE_RUN_ONLY_IMAGE : CACHE_IMAGE,
                   binary->fd, debug.elf ? debug.fd : -1);
  bool has_dwarf = has_usable_dwarf(debug.elf ? &debug : binary, reply);
  AUTO_CLOSE int known = cache_entry_read_as_file(&entry, IMAGE_ID, "tperf-image");
  if (known >= 0 && image_check(known)) return take_fd(&known);
  if (known >= 0) cache_entry_drop(&entry, IMAGE_ID);
  errno = 0;
  int fd = write_image(binary, &debug, has_dwarf, reply);
  if (fd >= 0 && cache_entry_may_keep()) cache_entry_add_file(&entry, IMAGE_ID, fd);
  return fd;
}
