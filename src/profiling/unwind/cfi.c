#include "src/profiling/unwind/cfi.h"

#include <dwarf.h>

#include "src/profiling/unwind/plain_cfi.h"

Dwarf_Frame *cfi_find_row(const struct module *module, uint64_t address) {
  Dwarf_Frame *row = NULL;
  if (module->eh_frame && !dwarf_cfi_addrframe(module->eh_frame, address, &row)) return row;
  Dwarf_CFI *debug_frame = module->dwarf ? dwarf_getcfi(module->dwarf) : NULL;
  return debug_frame && !dwarf_cfi_addrframe(debug_frame, address, &row) ? row : NULL;
}

bool cfi_is_signal_frame(const struct module *module, uint64_t address) {
  bool is_signal;
  AUTO_FREE Dwarf_Frame *row = cfi_find_row(module, address);
  return row && dwarf_frame_info(row, NULL, NULL, &is_signal) >= 0 && is_signal;
}

enum saved { SAVED_NOWHERE, SAVED_UNCHANGED, SAVED_AT_OFFSET, SAVED_IS_BASE, SAVED_OTHERWISE };

static enum saved how_saved(Dwarf_Frame *row, int dwarf_number, int64_t *offset) {
  Dwarf_Op storage[3], *ops;
  size_t count;
  if (dwarf_frame_register(row, dwarf_number, storage, &ops, &count)) return SAVED_OTHERWISE;
  if (!count) return ops ? SAVED_NOWHERE : SAVED_UNCHANGED;
  if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa) return SAVED_OTHERWISE;
  if (ops[1].atom == DW_OP_stack_value) return SAVED_IS_BASE;
  *offset = (int64_t)ops[1].number;
  return ops[1].atom == DW_OP_plus_uconst ? SAVED_AT_OFFSET : SAVED_OTHERWISE;
}

static const struct rule general = {.kind = RULE_GENERAL};

// An `fp_offset` of zero leaves the frame pointer unchanged.
static struct rule rule_of(const struct cpu_facts *facts, int base_slot, int64_t base_offset,
                           int64_t return_offset, int64_t fp_offset, bool is_fp_lost) {
  struct rule rule = {.kind = base_slot == REGISTER_SP ? RULE_FROM_SP : RULE_FROM_FP,
                      .base_offset = base_offset,
                      .return_offset = return_offset,
                      .fp_words = fp_offset / facts->word_bytes};
  if ((base_slot != REGISTER_SP && base_slot != REGISTER_FP) || rule.base_offset != base_offset ||
      rule.return_offset != return_offset ||
      (int64_t)rule.fp_words * facts->word_bytes != fp_offset || rule.fp_words == RULE_FP_LOST) {
    return general;
  }
  if (is_fp_lost) rule.fp_words = RULE_FP_LOST;
  // On arm64 the PLT pushes 16 bytes before it enters glibc's lazy binder, whose CFI finds the
  // return address among them but leaves them out of its frame.
  if (cpu.return_slot != REGISTER_PC && rule.kind == RULE_FROM_SP && return_offset == 8 &&
      !rule.fp_words) {
    rule.base_offset += 16;
    rule.return_offset -= 16;
  }
  return rule;
}

struct rule cfi_rule(const struct module *module, uint64_t address) {
  const struct cpu_facts *facts = cpu_of(module->image->is_32_bit);
  bool is_signal;
  AUTO_FREE Dwarf_Frame *row = cfi_find_row(module, address);
  int return_column = row ? dwarf_frame_info(row, NULL, NULL, &is_signal) : -1;
  Dwarf_Op *base;
  size_t count;
  if (return_column < 0) return (struct rule){.kind = RULE_BAD_DATA};
  int64_t return_offset = 0, fp_offset = 0, unused;
  enum saved returns = how_saved(row, return_column, &return_offset);
  if (returns == SAVED_NOWHERE && cpu_slot_of(facts, return_column) == cpu.return_slot) {
    return (struct rule){.kind = RULE_ROOT};
  }
  if ((returns == SAVED_UNCHANGED && cpu.return_slot == REGISTER_PC) || returns == SAVED_NOWHERE ||
      dwarf_frame_cfa(row, &base, &count) || !count) {
    return (struct rule){.kind = RULE_BAD_DATA};
  }
  int base_slot = count == 1 && base->atom == DW_OP_bregx ? cpu_slot_of(facts, base->number) : -1;
  enum saved fp = how_saved(row, facts->dwarf_numbers[REGISTER_FP], &fp_offset);
  enum saved sp = how_saved(row, facts->dwarf_numbers[REGISTER_SP], &unused);
  bool is_linked = returns == SAVED_UNCHANGED &&
                   cpu_slot_of(facts, return_column) == cpu.return_slot &&
                   base_slot == REGISTER_SP && fp == SAVED_UNCHANGED;
  if (is_signal || (returns != SAVED_AT_OFFSET && !is_linked) || fp > SAVED_AT_OFFSET ||
      sp == SAVED_AT_OFFSET || sp == SAVED_OTHERWISE) {
    return general;
  }
  struct rule rule = rule_of(facts, base_slot, (int64_t)base->number2, return_offset, fp_offset,
                             fp == SAVED_NOWHERE);
  if (rule.kind == RULE_GENERAL) return rule;
  if (is_linked) rule.kind = RULE_LINK_REGISTER;
  return rule;
}

struct rule cfi_rule_in(const struct module *module, const struct fde_range *fde,
                        uint64_t address) {
  const struct image *image = module->image;
  const struct cpu_facts *facts = cpu_of(image->is_32_bit);
  bool is_in_eh_frame = (uintptr_t)fde - (uintptr_t)image_part(image, IMAGE_EH_FDES) <
                        image->parts[IMAGE_EH_FDES].size;
  struct plain_row row;
  if (!is_in_eh_frame || !plain_cfi_find_row(image, fde, address, &row))
    return cfi_rule(module, address);
  return rule_of(facts, cpu_slot_of(facts, row.base_register), row.base_offset, row.return_offset,
                 row.fp_offset, false);
}

bool cfi_has_no_frame_at(const struct module *module, uint64_t address) {
  struct rule rule = cfi_rule(module, address);
  return rule.kind == RULE_LINK_REGISTER && !rule.base_offset;
}

bool cfi_lacks_epilogues(const struct module *module, const struct fde_range *function) {
  enum { MAX_ROWS = 8 };  // More are written only by a compiler that describes each instruction.
  if (!cfi_has_no_frame_at(module, function->start)) return false;
  bool has_frame = false;
  Dwarf_Addr address = function->start;
  for (int rows = 0; address - function->start < function->size; rows++) {
    bool had_frame = has_frame;
    has_frame = !cfi_has_no_frame_at(module, address);
    AUTO_FREE Dwarf_Frame *row = cfi_find_row(module, address);
    if ((had_frame && !has_frame) || rows == MAX_ROWS || !row ||
        dwarf_frame_info(row, NULL, &address, NULL) < 0)
      return false;
  }
  return has_frame;
}
