#include "src/profiling/elf/cfi_check.h"

#include <dwarf.h>

enum {
  MAX_INSTRUCTION_BYTES = 1024 * 1024,
  MAX_REGISTER = 255,
  MAX_STATES = 64,
  MAX_EXPRESSION_BYTES = 4 * 1024 * 1024,
  NEGATE_RA_STATE_WITH_PC = 0x2c,  // Of arm64, and too new for dwarf.h.
};

// The operands of each instruction: a register, another number in LEB128, an expression, an
// address, or so many bytes.
static const char *const operands[] = {
    [DW_CFA_nop] = "",
    [DW_CFA_set_loc] = "a",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_register] = "rn",
    [DW_CFA_remember_state] = "",
    [DW_CFA_restore_state] = "",
    [DW_CFA_def_cfa] = "rn",
    [DW_CFA_def_cfa_register] = "r",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "e",
    [DW_CFA_expression] = "re",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_def_cfa_sf] = "rn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_val_expression] = "re",
    [DW_CFA_MIPS_advance_loc8] = "8",
    [NEGATE_RA_STATE_WITH_PC] = "",
    [DW_CFA_GNU_window_save] = "",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "rn",
    [DW_CFA_advance_loc - 1] = NULL,
};

// Returns the size of its expression.
static uint64_t take_operand(struct cursor *in, char kind, size_t address_bytes) {
  if (kind <= 'a') {
    cursor_take(in, kind == 'a' ? address_bytes : (size_t)(kind - '0'));
    return 0;
  }
  uint64_t number = cursor_varint(in);
  if (kind == 'r') in->failed |= number > MAX_REGISTER;
  return kind == 'e' && cursor_take(in, number) ? number : 0;
}

bool cfi_check(struct cursor in, size_t address_bytes, uint64_t *expression_bytes) {
  uint64_t total = *expression_bytes;
  int states = 0;
  if (in.left > MAX_INSTRUCTION_BYTES) return false;
  while (in.left && !in.failed) {
    uint8_t code = cursor_u8(&in);
    // Instructions from DW_CFA_advance_loc on hold their first operand in the code.
    const char *kinds = code < DW_CFA_advance_loc        ? operands[code]
                        : (code & 0xc0) == DW_CFA_offset ? "n"
                                                         : "";
    if (!kinds) break;  // libdw stops there too.
    states += (code == DW_CFA_remember_state) - (code == DW_CFA_restore_state);
    in.failed |= states > MAX_STATES;
    while (*kinds) total += take_operand(&in, *kinds++, address_bytes);
  }
  if (in.failed || total > MAX_EXPRESSION_BYTES) return false;
  *expression_bytes = total;
  return true;
}
