#include "src/profiling/disassembly/decoder.h"

// What differs between 64-bit and 32-bit code.
struct mode {
  x86_reg sp;
  x86_reg fp;
  int word;
};

static bool is_register(const cs_x86_op *operand, x86_reg name) {
  return operand->type == X86_OP_REG && operand->reg == name;
}

static bool is_part_of_fp(const cs_x86_op *operand) {
  return is_register(operand, X86_REG_RBP) || is_register(operand, X86_REG_EBP) ||
         is_register(operand, X86_REG_BP) || is_register(operand, X86_REG_BPL);
}

static bool is_part_of_sp(const cs_x86_op *operand) {
  return is_register(operand, X86_REG_RSP) || is_register(operand, X86_REG_ESP) ||
         is_register(operand, X86_REG_SP) || is_register(operand, X86_REG_SPL);
}

// Whether it is the memory at a register plus a constant.
static bool is_at(const cs_x86_op *operand, x86_reg base) {
  return operand->type == X86_OP_MEM && operand->mem.base == base &&
         (!operand->mem.index || operand->mem.index == X86_REG_EIZ) && !operand->mem.segment;
}

static void use_fp(struct instruction *instruction, enum register_use use, int64_t offset) {
  instruction->kept[KEPT_FP].use = use;
  instruction->kept[KEPT_FP].offset = (int32_t)offset;
}

static enum flow flow_of(const cs_insn *decoded, bool is_32_bit) {
  switch (decoded->id) {
    case X86_INS_CALL:
      return FLOW_CALL;
    case X86_INS_JMP:
      return FLOW_JUMP;
    case X86_INS_RET:  // No convention for 64-bit code has it pop arguments.
      return decoded->detail->x86.op_count && !is_32_bit ? FLOW_UNKNOWN : FLOW_RETURN;
    case X86_INS_HLT:
    case X86_INS_INT3:
    case X86_INS_UD2:
      return FLOW_TRAP;
    case X86_INS_ENTER:
    case X86_INS_PUSHAL:
    case X86_INS_POPAL:
    case X86_INS_LCALL:
    case X86_INS_LJMP:
      return FLOW_UNKNOWN;
    default:
      for (int i = 0; i < decoded->detail->groups_count; i++) {
        uint8_t group = decoded->detail->groups[i];
        if (group == CS_GRP_JUMP || group == CS_GRP_BRANCH_RELATIVE) return FLOW_BRANCH;
        if (group == CS_GRP_RET || group == CS_GRP_IRET) return FLOW_UNKNOWN;
      }
      return FLOW_NEXT;
  }
}

static void describe_target(const struct decoder *decoder, const cs_x86_op *operand,
                            struct instruction *instruction) {
  if (operand->type == X86_OP_IMM) {
    instruction->target_kind = TARGET_DIRECT;
    instruction->target = operand->imm;
  } else if (is_at(operand, X86_REG_RIP)) {
    instruction->target_kind = TARGET_IN_SLOT;
    instruction->target = instruction->address + instruction->size + operand->mem.disp;
  } else if (decoder->set == SET_I386 && instruction->flow == FLOW_JUMP &&
             (is_at(operand, X86_REG_INVALID) ||
              (decoder->got_address && is_at(operand, X86_REG_EBX)))) {
    instruction->target_kind = TARGET_IN_SLOT;
    instruction->target =
        (uint32_t)((operand->mem.base ? decoder->got_address : 0) + operand->mem.disp);
  }
}

// Old assemblers pad 32-bit code with a lea of a register to itself.
static bool is_padding(const cs_insn *decoded) {
  const cs_x86_op *operands = decoded->detail->x86.operands;
  return decoded->id == X86_INS_NOP || decoded->id == X86_INS_INT3 ||
         (decoded->id == X86_INS_LEA && is_at(&operands[1], operands[0].reg) &&
          !operands[1].mem.disp);
}

// A mov or a lea that copies between the two pointers, or between the frame pointer and the stack.
static bool describe_copy(struct mode mode, bool is_lea, const cs_x86_op *to, const cs_x86_op *from,
                          struct instruction *instruction) {
  bool is_from_sp = is_lea ? is_at(from, mode.sp) : is_register(from, mode.sp);
  bool is_from_fp = is_lea ? is_at(from, mode.fp) : is_register(from, mode.fp);
  int32_t offset = is_lea ? (int32_t)from->mem.disp : 0;
  if (is_register(to, mode.sp) && is_from_sp) {
    instruction->sp_change = offset;
  } else if (is_register(to, mode.sp) && is_from_fp) {
    instruction->sets_sp_from_fp = true;
    instruction->sp_from_fp = offset;
  } else if (is_register(to, mode.fp) && is_from_sp) {
    use_fp(instruction, USE_POINT_AT_STACK, offset);
  } else if (is_register(to, mode.fp) && is_at(from, mode.sp)) {
    use_fp(instruction, USE_LOAD, from->mem.disp);
  } else if (is_at(to, mode.sp) && is_from_fp) {
    use_fp(instruction, USE_STORE, to->mem.disp);
  } else {
    return false;
  }
  return true;
}

// False if it is none of the usual ways to build a frame or take one down.
static bool describe_frame_work(struct mode mode, const cs_insn *decoded,
                                struct instruction *instruction) {
  const cs_x86_op *first = decoded->detail->x86.operands, *second = first + 1;
  bool is_short = decoded->detail->x86.prefix[2] == X86_PREFIX_OPSIZE;
  switch (decoded->id) {
    case X86_INS_PUSH:
    case X86_INS_PUSHFD:
    case X86_INS_PUSHFQ:
      instruction->sp_change = -mode.word;
      instruction->loses_sp = is_short;
      if (is_register(first, mode.fp)) use_fp(instruction, USE_STORE, -mode.word);
      return true;
    case X86_INS_POP:
    case X86_INS_POPFD:
    case X86_INS_POPFQ:
      instruction->sp_change = mode.word;
      instruction->loses_sp = is_short || is_part_of_sp(first);
      if (is_register(first, mode.fp)) use_fp(instruction, USE_LOAD, 0);
      return true;
    case X86_INS_LEAVE:
      instruction->sets_sp_from_fp = true;
      instruction->sp_change = mode.word;
      use_fp(instruction, USE_LOAD, 0);
      return true;
    case X86_INS_ADD:
    case X86_INS_SUB:
      if (!is_register(first, mode.sp) || second->type != X86_OP_IMM) return false;
      instruction->sp_change =
          (int32_t)(decoded->id == X86_INS_ADD ? (uint64_t)second->imm : -(uint64_t)second->imm);
      return true;
    case X86_INS_LEA:
    case X86_INS_MOV:
      return describe_copy(mode, decoded->id == X86_INS_LEA, first, second, instruction);
    default:
      return false;
  }
}

// Capstone's own account of what is written has gaps, so the first operand counts unless the
// instruction is known to only read it.
static int written_operands(const cs_insn *decoded) {
  switch (decoded->id) {
    case X86_INS_BT:
    case X86_INS_CMP:
    case X86_INS_TEST:
    case X86_INS_DIV:
    case X86_INS_IDIV:
    case X86_INS_MUL:
      return 0;
    case X86_INS_XADD:
    case X86_INS_XCHG:
    case X86_INS_MULX:
      return 2;
    default:
      return 1;
  }
}

// 32-bit code learns its own address by a call: to the next instruction, or to a function that
// copies its return address into a register. Neither is a call to the frame's shape.
static void describe_own_address(struct decoder *decoder, struct instruction *call) {
  enum { REGISTER_BITS = 0x38, EBP_BITS = 0x28 };
  struct instruction plain = {call->address, call->size, .flow = FLOW_NEXT};
  struct elf_bytes code = decoder_bytes_at(decoder, call->target);
  if (call->target == call->address + call->size) {
    plain.sp_change = -4;
    *call = plain;
  } else if (code.size >= 4 && code.data[0] == 0x8b && (code.data[1] & ~REGISTER_BITS) == 4 &&
             code.data[2] == 0x24 && code.data[3] == 0xc3) {
    if ((code.data[1] & REGISTER_BITS) == EBP_BITS) use_fp(&plain, USE_OVERWRITE, 0);
    *call = plain;
  }
}

void decoder_describe_x86(struct decoder *decoder, struct instruction *instruction) {
  const cs_insn *decoded = decoder->decoded;
  const cs_x86 *x86 = &decoded->detail->x86;
  bool is_32_bit = decoder->set == SET_I386;
  struct mode mode = is_32_bit ? (struct mode){X86_REG_ESP, X86_REG_EBP, 4}
                               : (struct mode){X86_REG_RSP, X86_REG_RBP, 8};
  instruction->flow = flow_of(decoded, is_32_bit);
  instruction->is_padding = is_padding(decoded);
  if (instruction->flow != FLOW_NEXT && x86->op_count)
    describe_target(decoder, x86->operands, instruction);
  if (is_32_bit && instruction->flow == FLOW_CALL && instruction->target_kind == TARGET_DIRECT)
    describe_own_address(decoder, instruction);
  if (decoded->id == X86_INS_CALL || instruction->flow != FLOW_NEXT ||
      describe_frame_work(mode, decoded, instruction))
    return;
  for (int i = 0; i < x86->op_count && i < written_operands(decoded); i++) {
    instruction->loses_sp |= is_part_of_sp(&x86->operands[i]);
    if (is_part_of_fp(&x86->operands[i])) use_fp(instruction, USE_OVERWRITE, 0);
  }
}
