#include "src/profiling/elf/fde_list.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "src/base/cursor.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/elf/cfi_check.h"

bool fde_list_is_32_bit(const struct elf_file *file) {
  return file->header.e_ident[EI_CLASS] == ELFCLASS32 && cpu_32_bit &&
         file->header.e_machine == cpu_32_bit->elf_machine;
}

// The same encoding, with the size of an address spelt out where it is left to the file's class.
static uint8_t sized(uint8_t encoding, const struct elf_file *file) {
  bool is_left_open = (encoding & 0x0f) == DW_EH_PE_absptr;
  return is_left_open && fde_list_is_32_bit(file) ? encoding | DW_EH_PE_udata4 : encoding;
}

// Reads a pointer in one of the encodings of the LSB's "Exception Frames".
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, struct elf_bytes section) {
  uint64_t base = 0;
  if ((encoding & 0x70) == DW_EH_PE_pcrel) base = section.address + (cursor->at - section.data);
  switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
      return base + cursor_u64(cursor);
    case DW_EH_PE_udata4:
      return base + cursor_u32(cursor);
    case DW_EH_PE_sdata4:
      return base + (int32_t)cursor_u32(cursor);
    case DW_EH_PE_uleb128:
      return base + cursor_varint(cursor);
    default:
      cursor->failed = true;
      return 0;
  }
}

struct elf_bytes fde_list_find_eh_frame(const struct elf_file *file) {
  struct elf_bytes section = elf_file_section(file, ".eh_frame");
  GElf_Phdr segment;
  if (section.data || !elf_file_find_segment(file, PT_GNU_EH_FRAME, &segment)) return section;
  struct elf_bytes header = elf_file_loaded(file, segment.p_vaddr, 12);
  struct cursor cursor = cursor_at(header.data, header.size, 4);
  if (cursor.failed) return section;
  uint64_t address = read_pointer(&cursor, header.data[1], header);
  return cursor.failed ? section : elf_file_loaded(file, address, UINT64_MAX);
}

// What the FDEs of one CIE share.
struct cie_facts {
  Dwarf_Off offset;
  uint8_t encoding;  // DW_EH_PE_omit if they are not to be used.
  bool has_augmentation;
  size_t address_bytes;
};

// Gives DW_EH_PE_omit for what libdw might read otherwise than we do.
static uint8_t read_augmentation(const struct elf_file *file, const Dwarf_CIE *cie,
                                 struct elf_bytes section) {
  struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
  uint8_t encoding = DW_EH_PE_absptr;
  for (const char *letter = cie->augmentation; *letter; letter++) {
    if (!strchr(letter == cie->augmentation ? "z" : "RLPSBG", *letter)) data.failed = true;
    if (*letter == 'R') encoding = cursor_u8(&data);
    if (*letter == 'L') cursor_u8(&data);
    if (*letter == 'P')
      read_pointer(&data, sized(cursor_u8(&data) & ~DW_EH_PE_indirect, file), section);
  }
  bool is_plain = !(encoding & 0xf0 & ~DW_EH_PE_pcrel) && (encoding & 0x0f) != DW_EH_PE_uleb128;
  return is_plain && !data.failed ? sized(encoding, file) : DW_EH_PE_omit;
}

static void read_cie(const struct elf_file *file, const Dwarf_CIE *cie, struct elf_bytes section,
                     struct cie_facts *facts, uint64_t *expression_bytes) {
  uint8_t encoding = read_augmentation(file, cie, section);
  facts->address_bytes = (encoding & ~DW_EH_PE_signed & 0x0f) == DW_EH_PE_udata4 ? 4 : 8;
  struct cursor instructions = cursor_over(
      cie->initial_instructions, cie->initial_instructions_end - cie->initial_instructions);
  if (!expression_bytes || cfi_check(instructions, facts->address_bytes, expression_bytes))
    facts->encoding = encoding;
  facts->has_augmentation = *cie->augmentation;
}

uint64_t fde_list_collect(const struct elf_file *file, struct elf_bytes section, bool is_eh_frame,
                          fde_list *list, uint64_t *expression_bytes) {
  if (!section.data || (file->header.e_ident[EI_CLASS] != ELFCLASS64 && !fde_list_is_32_bit(file)))
    return 0;
  Elf_Data data = {.d_buf = (void *)section.data, .d_size = section.size, .d_type = ELF_T_BYTE};
  const unsigned char *ident = file->header.e_ident;
  Dwarf_Off offset = 0, next, unused;
  struct cie_facts facts = {UINT64_MAX, .encoding = DW_EH_PE_omit};
  for (Dwarf_CFI_Entry entry, cie;
       !dwarf_next_cfi(ident, &data, is_eh_frame, offset, &next, &entry); offset = next) {
    if (dwarf_cfi_cie_p(&entry)) continue;
    if (entry.fde.CIE_pointer != facts.offset) {
      facts = (struct cie_facts){entry.fde.CIE_pointer, .encoding = DW_EH_PE_omit};
      if (facts.offset < section.size &&
          !dwarf_next_cfi(ident, &data, is_eh_frame, facts.offset, &unused, &cie) &&
          dwarf_cfi_cie_p(&cie)) {
        read_cie(file, &cie.cie, section, &facts, expression_bytes);
      }
    }
    struct cursor body = cursor_over(entry.fde.start, entry.fde.end - entry.fde.start);
    uint64_t start = read_pointer(&body, facts.encoding, section);
    uint64_t size = read_pointer(&body, facts.encoding & 0x0f, section);
    if (facts.has_augmentation) cursor_take(&body, cursor_varint(&body));
    bool is_allowed = !expression_bytes || cfi_check(body, facts.address_bytes, expression_bytes);
    // In .eh_frame libdw finds only what we list, but it searches all of .debug_frame.
    if (!is_allowed && !is_eh_frame) break;
    if (!is_allowed || !start || !size || size > UINT32_MAX) continue;
    (void)VECTOR_PUSH(list, (struct fde_range){start, (uint32_t)size, (uint32_t)offset});
  }
  if (!SORT_BY_START(list)) list->count = 0;
  return offset;
}
