#include "src/profiling/unwind/plain_cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "src/base/cursor.h"
#include "src/profiling/arch/cpu.h"

enum {
  MAX_STATES = 4,
  OPERAND_MASK = 0x3f,  // Of the instructions that hold their first operand in their code.
};

struct machine {
  const Dwarf_CIE *cie;
  const struct cpu_facts *facts;
  uint64_t bytes_left;  // From the present row's start to the wanted address.
  bool is_past_address;
  struct plain_row row;
  struct plain_row initial;
  struct plain_row states[MAX_STATES];
  size_t state_count;
};

static bool advance(struct machine *machine, uint64_t steps) {
  uint64_t bytes = steps * machine->cie->code_alignment_factor;
  machine->is_past_address = bytes > machine->bytes_left;
  if (!machine->is_past_address) machine->bytes_left -= bytes;
  return true;
}

// With no offset, the register gets back what the CIE said of it.
static bool save(struct machine *machine, uint64_t number, const uint64_t *factored_offset) {
  struct plain_row *row = &machine->row;
  int64_t offset =
      factored_offset ? (int64_t)(*factored_offset * machine->cie->data_alignment_factor) : 0;
  if (number == machine->cie->return_address_register) {
    row->has_saved_return = factored_offset || machine->initial.has_saved_return;
    row->return_offset = factored_offset ? offset : machine->initial.return_offset;
  } else if (number == machine->facts->dwarf_numbers[REGISTER_FP]) {
    row->fp_offset = factored_offset ? offset : machine->initial.fp_offset;
  }
  return number != machine->facts->dwarf_numbers[REGISTER_SP];
}

static bool execute(struct machine *machine, struct cursor *in) {
  uint8_t code = cursor_u8(in), operand = code & OPERAND_MASK;
  switch (code & ~OPERAND_MASK ?: code) {
    case DW_CFA_nop:
      return true;
    case DW_CFA_advance_loc:
      return advance(machine, operand);
    case DW_CFA_advance_loc1:
      return advance(machine, cursor_u8(in));
    case DW_CFA_advance_loc2:
      return advance(machine, cursor_u16(in));
    case DW_CFA_advance_loc4:
      return advance(machine, cursor_u32(in));
    case DW_CFA_offset:
      return save(machine, operand, &(uint64_t){cursor_varint(in)});
    case DW_CFA_restore:
      return save(machine, operand, NULL);
    case DW_CFA_def_cfa:
      machine->row.base_register = cursor_varint(in);
      machine->row.base_offset = (int64_t)cursor_varint(in);
      return true;
    case DW_CFA_def_cfa_register:
      machine->row.base_register = cursor_varint(in);
      return true;
    case DW_CFA_def_cfa_offset:
      machine->row.base_offset = (int64_t)cursor_varint(in);
      return true;
    case DW_CFA_GNU_args_size:
      cursor_varint(in);
      return true;
    case DW_CFA_remember_state:
      if (machine->state_count == MAX_STATES) return false;
      machine->states[machine->state_count++] = machine->row;
      return true;
    case DW_CFA_restore_state:
      if (!machine->state_count) return false;
      machine->row = machine->states[--machine->state_count];
      return true;
    default:
      return false;
  }
}

static bool run(struct machine *machine, struct cursor in) {
  while (in.left && !machine->is_past_address) {
    if (!execute(machine, &in) || in.failed) return false;
  }
  return true;
}

// Whether its FDEs have addresses of four bytes, and are no signal frames.
static bool is_plain(const Dwarf_CIE *cie) {
  enum { WITH_PERSONALITY_BYTES = 7 };
  size_t bytes = !strcmp(cie->augmentation, "zR")     ? 1
                 : !strcmp(cie->augmentation, "zPLR") ? WITH_PERSONALITY_BYTES
                                                      : 0;
  return bytes && cie->augmentation_data_size == bytes &&
         (cie->augmentation_data[0] & 0x07) == DW_EH_PE_udata4 &&
         cie->augmentation_data[bytes - 1] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) &&
         cie->initial_instructions < cie->initial_instructions_end &&
         *cie->initial_instructions == DW_CFA_def_cfa;
}

static bool read_entry(const struct image *image, uint64_t offset, Dwarf_CFI_Entry *entry) {
  Elf_Data section = {.d_buf = (void *)image_part(image, IMAGE_EH_FRAME),
                      .d_size = image->parts[IMAGE_EH_FRAME].size};
  Dwarf_Off next;
  return offset < section.d_size &&
         !dwarf_next_cfi(image->elf_headers, &section, true, offset, &next, entry);
}

bool plain_cfi_find_row(const struct image *image, const struct fde_range *fde, uint64_t address,
                        struct plain_row *row) {
  Dwarf_CFI_Entry own, common;
  if (!read_entry(image, fde->offset, &own) || dwarf_cfi_cie_p(&own) ||
      !read_entry(image, own.fde.CIE_pointer, &common) || !dwarf_cfi_cie_p(&common) ||
      !is_plain(&common.cie)) {
    return false;
  }
  const Dwarf_CIE *cie = &common.cie;
  struct machine machine = {cie, .facts = cpu_of(image->is_32_bit)};
  if (!run(&machine, cursor_over(cie->initial_instructions,
                                 cie->initial_instructions_end - cie->initial_instructions)) ||
      machine.is_past_address || machine.state_count) {
    return false;
  }
  machine.initial = machine.row;
  machine.bytes_left = address - fde->start;
  struct cursor body = cursor_at(own.fde.start, own.fde.end - own.fde.start, 2 * sizeof(uint32_t));
  cursor_take(&body, cursor_varint(&body));
  if (body.failed || !run(&machine, body)) return false;
  *row = machine.row;
  return row->has_saved_return;
}
