#include "src/profiling/unwind/general_step.h"

#include <dwarf.h>

#include "src/base/macros.h"

// Exported for users such as perf and libunwind-ptrace, but in no installed header.
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table,
                                       unw_proc_info_t *info, int need_unwind_info, void *argument);

// Beside the stack, libunwind sees a `struct restated_row` at this address, which no process has.
// Every register holds it too, so that the row is the one for the present instruction.
#define ROW_ADDRESS UINT64_C(0xffffffffff000000)
// Each register's rule flips these bits of its result, and reading such an address gives the
// address. So we get the result itself, which is a value for some rules and a place for others.
#define RESULT_MARK (UINT64_C(0xa) << 60)

enum {
  OPERATION_BYTES = 10,     // Each takes the same room, so that a branch is easy to aim.
  MAX_READS = 1000 * 1000,  // libunwind reads each operation that it runs, so this ends a loop.
};

// A search table with one entry, then a CIE and an FDE in the format of .eh_frame.
struct __attribute__((packed)) restated_row {
  uint32_t table_start, table_fde;
  uint32_t cie_length, cie_id;
  uint8_t version, augmentation, code_alignment, data_alignment, return_column;
  uint32_t fde_length, cie_distance;
  uint64_t start, size;
  uint8_t instructions[8 * 1024];
};

struct call {
  struct general_step *step;
  struct restated_row *row;
  uint8_t *end;  // Of the instructions so far.
  uint32_t reads;
  bool has_stepped;
  enum step_result failure;
};

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                          int need_unwind_info, void *call) {
  unw_dyn_info_t table = {
      .start_ip = ROW_ADDRESS,
      .end_ip = ROW_ADDRESS + 1,
      .format = UNW_INFO_FORMAT_REMOTE_TABLE,
      .u.rti = {.segbase = ROW_ADDRESS, .table_len = 1, .table_data = ROW_ADDRESS}};
  return UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, info, need_unwind_info, call);
}

static bool is_32_bit(const struct call *call) { return call->step->facts->word_bytes == 4; }

// libunwind computes in 64 bits, also for a 32-bit process.
static uint64_t as_word(const struct call *call, uint64_t value) {
  return is_32_bit(call) ? (uint32_t)value : value;
}

static bool read_stack(struct call *call, uint64_t address, uint64_t *value) {
  if (stack_read_word(call->step->stack, address, call->step->facts->word_bytes, value))
    return true;
  call->failure = STEP_OUTSIDE_COPY;
  call->step->failed_address = address;
  return false;
}

// libunwind reads 8 aligned bytes at a time, of which a 32-bit stack's copy may have only half.
static bool read_for_libunwind(struct call *call, uint64_t address, uint64_t *value) {
  if (!is_32_bit(call)) return read_stack(call, address, value);
  uint64_t low = 0, high = 0;
  bool has_low = stack_read_word(call->step->stack, address, 4, &low);
  bool has_high = stack_read_word(call->step->stack, address + 4, 4, &high);
  *value = low | high << 32;
  return has_low || has_high || read_stack(call, address, value);
}

static int access_mem(unw_addr_space_t space UNUSED, unw_word_t address, unw_word_t *value,
                      int write UNUSED, void *argument) {
  struct call *call = argument;
  struct stack_copy row = {(uint8_t *)call->row, ROW_ADDRESS,
                           .size = call->end + 7 - (uint8_t *)call->row};
  *value = address;
  if (call->has_stepped || address >> 60 == RESULT_MARK >> 60) return 0;
  return ++call->reads < MAX_READS &&
                 (stack_read(&row, address, value) || read_for_libunwind(call, address, value))
             ? 0
             : -UNW_EINVAL;
}

static int access_reg(unw_addr_space_t space UNUSED, unw_regnum_t number UNUSED, unw_word_t *value,
                      int write UNUSED, void *call UNUSED) {
  *value = ROW_ADDRESS;
  return 0;
}

static int get_dyn_info_list_addr(unw_addr_space_t space UNUSED, unw_word_t *address UNUSED,
                                  void *call UNUSED) {
  return -UNW_ENOINFO;
}

static void put_unwind_info(unw_addr_space_t space UNUSED, unw_proc_info_t *info UNUSED,
                            void *call UNUSED) {}

unw_addr_space_t general_step_create_space(void) {
  unw_accessors_t accessors = {find_proc_info, put_unwind_info, get_dyn_info_list_addr, access_mem,
                               .access_reg = access_reg};
  unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
  if (space) unw_set_caching_policy(space, UNW_CACHE_NONE);  // Every row has the same address.
  return space;
}

static bool read_register(struct call *call, uint64_t dwarf_number, uint64_t *value) {
  int slot = cpu_slot_of(call->step->facts, dwarf_number);
  if (slot >= 0) *value = call->step->callee->values[slot];
  if (slot >= 0 && !registers_have(call->step->callee, slot)) call->failure = STEP_NEEDS_REGISTER;
  return registers_have(call->step->callee, slot);
}

static void put_constant(uint8_t *out, uint64_t value, uint8_t next_operation) {
  *out = DW_OP_const8u;
  *(uint8_t *)mempcpy(out + 1, &value, sizeof value) = next_operation;
}

// A branch's distance counts bytes from its own end.
static void put_branch(uint8_t *out, const Dwarf_Op *ops, size_t count, size_t index) {
  enum { BRANCH_BYTES = 3 };
  int64_t offset = (int64_t)ops[index].offset + BRANCH_BYTES + (int16_t)ops[index].number;
  size_t target = index;
  while (target && (int64_t)ops[target].offset > offset) target--;
  while (target < count && (int64_t)ops[target].offset < offset) target++;
  memcpy(out + 1, &(int16_t){(target - index) * OPERATION_BYTES - BRANCH_BYTES}, sizeof(int16_t));
}

static bool put_operation(struct call *call, uint8_t *out, const Dwarf_Op *ops, size_t count,
                          size_t index) {
  // The lowest number divided by -1 would trap, so that divisor multiplies instead.
  static const uint8_t division[] = {DW_OP_dup, DW_OP_not,  DW_OP_bra, 4, 0,
                                     DW_OP_mul, DW_OP_skip, 1,         0, DW_OP_div};
  const Dwarf_Op *op = &ops[index];
  uint8_t atom = *out = op->atom;
  uint64_t value = 0;
  if (atom == DW_OP_bregx || (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)) {
    if (!read_register(call, atom == DW_OP_bregx ? op->number : atom - (uint64_t)DW_OP_breg0,
                       &value))
      return false;
    put_constant(out, value + (atom == DW_OP_bregx ? op->number2 : op->number), DW_OP_nop);
  } else if (atom == DW_OP_plus_uconst || (atom >= DW_OP_const1u && atom <= DW_OP_consts)) {
    put_constant(out, op->number, atom == DW_OP_plus_uconst ? DW_OP_plus : DW_OP_nop);
  } else if (atom == DW_OP_pick || atom == DW_OP_deref_size) {
    out[1] = op->number;
  } else if (atom == DW_OP_deref && is_32_bit(call)) {
    memcpy(out, (uint8_t[]){DW_OP_deref_size, 4}, 2);
  } else if (atom == DW_OP_bra || atom == DW_OP_skip) {
    put_branch(out, ops, count, index);
  } else if (atom == DW_OP_div) {
    memcpy(out, division, sizeof division);
  } else if (atom == DW_OP_call_frame_cfa || atom == DW_OP_stack_value) {
    *out = DW_OP_nop;  // libdw adds them to say how the expression starts and ends.
  } else {
    return atom == DW_OP_deref || atom == DW_OP_nop || (atom >= DW_OP_dup && atom <= DW_OP_lit31);
  }
  return true;
}

// Appends the rule for a register's column, or with -1 for the frame's base.
static bool put_rule(struct call *call, int column, const Dwarf_Op *ops, size_t count) {
  size_t size = (count + (column >= 0)) * OPERATION_BYTES;
  uint8_t *out = call->end;
  if (size + 16 > (size_t)((uint8_t *)(call->row + 1) - out)) return false;
  *out++ = column < 0 ? DW_CFA_def_cfa_expression : DW_CFA_expression;
  if (column >= 0) *out++ = column;
  out = memset(mempcpy(out, (uint8_t[]){size | 0x80, size >> 7}, 2), DW_OP_nop, size + 8);
  for (size_t i = 0; i < count; i++) {
    if (!put_operation(call, out + i * OPERATION_BYTES, ops, count, i)) return false;
  }
  if (column >= 0) put_constant(out + count * OPERATION_BYTES, RESULT_MARK, DW_OP_xor);
  call->end = out + size;
  return true;
}

static void keep(struct general_step *step, int slot) {
  if ((step->facts->callee_saved & REGISTER_BIT(slot)) && registers_have(step->callee, slot))
    registers_set(&step->caller, slot, step->callee->values[slot]);
}

enum outcome { IS_SETTLED, GIVES_VALUE, GIVES_PLACE };

// A register that stays, or is in another, is copied here: Debian's libunwind would take the
// other's value after restoring it. The stack pointer is otherwise the frame's base.
static enum outcome restate_register(struct call *call, Dwarf_Frame *row, int slot) {
  int column = slot == REGISTER_PC ? dwarf_frame_info(row, NULL, NULL, NULL)
                                   : call->step->facts->dwarf_numbers[slot];
  Dwarf_Op storage[3], *ops;
  size_t count;
  uint64_t value;
  if (dwarf_frame_register(row, column, storage, &ops, &count)) return IS_SETTLED;
  if (count ? ops->atom == DW_OP_regx : slot == REGISTER_PC) {
    if (read_register(call, count ? ops->number : (uint64_t)column, &value))
      registers_set(&call->step->caller, slot, value);
  } else if (!count) {
    keep(call->step, slot);
  } else if (slot != REGISTER_SP && put_rule(call, cpu.dwarf_numbers[slot], ops, count)) {
    return ops[count - 1].atom == DW_OP_stack_value ? GIVES_VALUE : GIVES_PLACE;
  }
  return IS_SETTLED;
}

static void take_register(struct call *call, unw_cursor_t *cursor, int slot, enum outcome outcome) {
  unw_word_t result;
  if (unw_get_reg(cursor, slot == REGISTER_PC ? UNW_REG_IP : cpu.dwarf_numbers[slot], &result))
    return;
  result = as_word(call, result ^ RESULT_MARK);
  if (outcome == GIVES_PLACE && result < call->step->callee->values[REGISTER_SP] &&
      slot != REGISTER_PC) {
    keep(call->step, slot);  // An epilogue has popped it, and compilers do not say so.
  } else if (outcome == GIVES_VALUE || read_stack(call, result, &result)) {
    registers_set(&call->step->caller, slot, result);
  }
}

enum step_result general_step_take(unw_addr_space_t space, Dwarf_Frame *row,
                                   struct general_step *step) {
  enum {
    FDE = offsetof(struct restated_row, fde_length),
    CIE = offsetof(struct restated_row, cie_length)
  };
  struct restated_row restated = {.table_fde = FDE,
                                  .cie_length = FDE - CIE - 4,
                                  .version = 1,
                                  .code_alignment = 1,
                                  .data_alignment = 1,
                                  .return_column = cpu.dwarf_numbers[REGISTER_PC],
                                  .cie_distance = FDE + 4 - CIE,
                                  .start = ROW_ADDRESS,
                                  .size = 1};
  struct call call = {step, &restated, restated.instructions, .failure = STEP_FAILED};
  Dwarf_Op *ops;
  size_t count;
  if (!row || dwarf_frame_info(row, NULL, NULL, &step->is_signal_frame) < 0 ||
      dwarf_frame_cfa(row, &ops, &count) || !count || !put_rule(&call, -1, ops, count))
    return call.failure;
  // The return address comes last, so that its failure is the one noted.
  enum outcome outcomes[REGISTER_SLOTS];
  for (int slot = step->facts->slot_count; slot--;)
    outcomes[slot] = restate_register(&call, row, slot);
  restated.fde_length = call.end - (uint8_t *)&restated - FDE - 4;

  // On arm64 libunwind answers a failure with a guess, which leaves the stack pointer as it was.
  unw_cursor_t cursor;
  unw_word_t base;
  if (unw_init_remote(&cursor, space, &call) || unw_step(&cursor) < 0 ||
      unw_get_reg(&cursor, UNW_REG_SP, &base) || base == ROW_ADDRESS)
    return call.failure;
  call.has_stepped = true;
  if (!registers_have(&step->caller, REGISTER_SP))
    registers_set(&step->caller, REGISTER_SP, as_word(&call, base));
  for (int slot = step->facts->slot_count; slot--;) {
    if (outcomes[slot]) take_register(&call, &cursor, slot, outcomes[slot]);
  }
  step->caller.values[REGISTER_PC] &= cpu.code_address_mask;
  return registers_have(&step->caller, REGISTER_PC) ? STEP_DONE : call.failure;
}
