#include <string.h>

#include "src/profiling/disassembly/decoder.h"

enum { FP_NUMBER = 29, LINK_NUMBER = 30, SP_NUMBER = 31 };

// The 64-bit register that an operand is, or is half of. Zero if it is no register.
static unsigned whole_register(const cs_arm64_op *operand) {
  if (operand->type != ARM64_OP_REG) return 0;
  unsigned name = operand->reg;
  if (name >= ARM64_REG_W0 && name <= ARM64_REG_W28) return name - ARM64_REG_W0 + ARM64_REG_X0;
  if (name == ARM64_REG_W29) return ARM64_REG_X29;
  if (name == ARM64_REG_W30) return ARM64_REG_X30;
  return name == ARM64_REG_WSP ? ARM64_REG_SP : name;
}

static void use(struct instruction *instruction, unsigned name, enum register_use how,
                int64_t offset) {
  if (name != ARM64_REG_X29 && name != ARM64_REG_X30) return;
  enum kept_register kept = name == ARM64_REG_X29 ? KEPT_FP : KEPT_LINK;
  instruction->kept[kept].use = how;
  instruction->kept[kept].offset = (int32_t)offset;
}

static void overwrite(struct decoder *decoder, struct instruction *instruction, unsigned name) {
  use(instruction, name, USE_OVERWRITE, 0);
  instruction->loses_sp |= name == ARM64_REG_SP;
  if (decoder->constant.name == name) decoder->constant.name = 0;
  if (decoder->loaded.name == name) decoder->loaded.name = 0;
}

static enum flow flow_of(const cs_insn *decoded) {
  const cs_arm64 *arm = &decoded->detail->arm64;
  switch (decoded->id) {
    case ARM64_INS_B:
      return arm->cc == ARM64_CC_INVALID || arm->cc >= ARM64_CC_AL ? FLOW_JUMP : FLOW_BRANCH;
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
      return FLOW_BRANCH;
    case ARM64_INS_BR:
      return FLOW_JUMP;
    case ARM64_INS_BL:
    case ARM64_INS_BLR:
      return FLOW_CALL;
    case ARM64_INS_RET:
      return !arm->op_count || arm->operands->reg == ARM64_REG_X30 ? FLOW_RETURN : FLOW_JUMP;
    case ARM64_INS_BRK:
    case ARM64_INS_HLT:
      return FLOW_TRAP;
    default:
      return FLOW_NEXT;
  }
}

static void describe_target(struct decoder *decoder, const cs_arm64_op *operand,
                            struct instruction *instruction) {
  if (operand->type == ARM64_OP_IMM) {
    instruction->target_kind = TARGET_DIRECT;
    instruction->target = operand->imm;
  } else if (decoder->loaded.name && whole_register(operand) == decoder->loaded.name) {
    instruction->target_kind = TARGET_IN_SLOT;
    instruction->target = decoder->loaded.value;
  }
}

static bool read_constant(const struct decoder *decoder, const cs_arm64_op *operand,
                          uint64_t *value) {
  bool is_known = decoder->constant.name && whole_register(operand) == decoder->constant.name;
  *value = (is_known ? decoder->constant.value : (uint64_t)operand->imm)
           << operand->shift.value % 64;
  return is_known || operand->type == ARM64_OP_IMM;
}

// A load or a store, whose registers come before the operand `memory`.
static void describe_access(struct decoder *decoder, const cs_arm64_op *memory,
                            struct instruction *instruction) {
  const cs_insn *decoded = decoder->decoded;
  const cs_arm64 *arm = &decoded->detail->arm64;
  bool is_store = !strncmp(decoded->mnemonic, "st", 2), is_plain = !memory->mem.index;
  bool is_whole = decoded->id == ARM64_INS_STP || decoded->id == ARM64_INS_LDP ||
                  decoded->id == ARM64_INS_STR || decoded->id == ARM64_INS_LDR ||
                  decoded->id == ARM64_INS_STUR || decoded->id == ARM64_INS_LDUR;
  struct known_register base = decoder->constant;
  for (const cs_arm64_op *operand = arm->operands; operand < memory; operand++) {
    unsigned name = whole_register(operand);
    if (!is_store) overwrite(decoder, instruction, name);
    if (!is_whole || !is_plain || !name || name != operand->reg) continue;
    if (memory->mem.base == ARM64_REG_SP) {
      use(instruction, name, is_store ? USE_STORE : USE_LOAD,
          memory->mem.disp + 8 * (operand - arm->operands));
    } else if (decoded->id == ARM64_INS_LDR && memory->mem.base == base.name) {
      decoder->loaded = (struct known_register){name, base.value + memory->mem.disp};
    }
  }
  const cs_arm64_op *after = memory + 1 < arm->operands + arm->op_count ? memory + 1 : NULL;
  if (!arm->writeback && !after) return;
  if (memory->mem.base == ARM64_REG_SP && (!after || after->type == ARM64_OP_IMM)) {
    instruction->sp_change = (int32_t)(after ? after->imm : memory->mem.disp);
  } else {
    overwrite(decoder, instruction, memory->mem.base);
  }
}

// A mov, add or sub of a constant between the two pointers.
static bool describe_sum(const struct decoder *decoder, struct instruction *instruction) {
  unsigned id = decoder->decoded->id;
  const cs_arm64_op *operands = decoder->decoded->detail->arm64.operands;
  uint64_t amount = 0;
  if (id != ARM64_INS_MOV && ((id != ARM64_INS_ADD && id != ARM64_INS_SUB) ||
                              !read_constant(decoder, &operands[2], &amount))) {
    return false;
  }
  int32_t offset = (int32_t)(id == ARM64_INS_SUB ? -amount : amount);
  unsigned to = whole_register(&operands[0]), from = whole_register(&operands[1]);
  if (to == ARM64_REG_SP && from == ARM64_REG_SP) {
    instruction->sp_change = offset;
  } else if (to == ARM64_REG_SP && from == ARM64_REG_X29) {
    instruction->sets_sp_from_fp = true;
    instruction->sp_from_fp = offset;
  } else if (to == ARM64_REG_X29 && from == ARM64_REG_SP) {
    use(instruction, to, USE_POINT_AT_STACK, offset);
  } else {
    return false;
  }
  return true;
}

static bool only_compares(unsigned id) {
  return id == ARM64_INS_CMP || id == ARM64_INS_CMN || id == ARM64_INS_TST ||
         id == ARM64_INS_CCMP || id == ARM64_INS_CCMN;
}

void decoder_describe_arm(struct decoder *decoder, struct instruction *instruction) {
  unsigned id = decoder->decoded->id;
  const cs_arm64 *arm = &decoder->decoded->detail->arm64;
  instruction->flow = flow_of(decoder->decoded);
  instruction->is_padding = id == ARM64_INS_NOP;
  if (instruction->flow != FLOW_NEXT) {
    if (arm->op_count) describe_target(decoder, &arm->operands[arm->op_count - 1], instruction);
    if (instruction->flow == FLOW_CALL) use(instruction, ARM64_REG_X30, USE_OVERWRITE, 0);
    decoder->constant.name = decoder->loaded.name = 0;
    return;
  }
  for (int i = 0; i < arm->op_count; i++) {
    if (arm->operands[i].type != ARM64_OP_MEM) continue;
    describe_access(decoder, &arm->operands[i], instruction);
    return;
  }
  if (!arm->op_count || only_compares(id) || describe_sum(decoder, instruction)) return;
  unsigned to = whole_register(arm->operands);
  overwrite(decoder, instruction, to);
  // Compilers size a large frame in x12 to x17, and a PLT stub finds its slot through x16.
  uint64_t value;
  if ((id == ARM64_INS_ADRP || id == ARM64_INS_MOVZ || id == ARM64_INS_MOV) &&
      to >= ARM64_REG_X12 && to <= ARM64_REG_X17 &&
      read_constant(decoder, &arm->operands[1], &value)) {
    decoder->constant = (struct known_register){to, value};
  }
}

void decoder_describe_new_arm(uint32_t word, struct instruction *instruction) {
  unsigned group = word >> 25 & 0xf, destination = word & 0x1f;
  bool is_vector = group == 2, is_branch = (group & 0xe) == 0xa;
  if ((word & 0xfffffbff) == 0xd65f0bff) {  // retaa or retab
    instruction->flow = FLOW_RETURN;
  } else if (group && !is_branch) {  // Atomics and vector work, mostly.
    instruction->flow = FLOW_NEXT;
    instruction->loses_sp = (word & 0xffa0f800) == 0x04205000 && destination == SP_NUMBER;  // addvl
    if (destination == FP_NUMBER && !is_vector) use(instruction, ARM64_REG_X29, USE_OVERWRITE, 0);
    if (destination == LINK_NUMBER && !is_vector) use(instruction, ARM64_REG_X30, USE_OVERWRITE, 0);
  }
}
