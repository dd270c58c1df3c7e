#include "src/profiling/runtimes/hotspot/instruction_x86_64.h"

#include <stdbool.h>
#include <string.h>

enum { MAX_PREFIXES = 8, RSP = 4, RBP = 5, REX_B = 1, REX_R = 4, REX_W = 8 };

// What follows each opcode. m: a ModRM byte with its address. b, z, v, a: an immediate of 1 byte,
// of up to 4, of up to 8, and of 8. B, Z: both. t: as m, but a test has an immediate. p: the byte
// is a prefix. x: we do not follow it.
// clang-format off
static const char one_byte_forms[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "xxxxxxxxxxxxxxxx" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
    "BBx.xxBZx.xxxxxx" "mmmmxxx.mmmmmmmm" "bbbbxxxxzzxbxxxx" "pxppx.tt......mm";
static const char two_byte_forms[] =
    "mmmmx.xxxxxxxmxx" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "x.xxxxxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "xx.mBmxxxxxmBmmm" "mmmmmmmmmxBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmx";
// clang-format on

struct parts {
  const uint8_t *at;
  bool is_16_bit;
  uint8_t rex, map, opcode;
  // Of the ModRM byte, with REX's bits. For an address in memory, `operand` is its base.
  uint8_t reg, operand;
  bool is_in_memory, has_index;
  int64_t displacement, immediate;
};

static int64_t take_signed(struct parts *parts, size_t bytes) {
  uint64_t value = 0;
  memcpy(&value, parts->at, bytes);
  parts->at += bytes;
  return bytes ? (int64_t)(value << (64 - 8 * bytes)) >> (64 - 8 * bytes) : 0;
}

// Returns its form.
static char take_opcode(struct parts *parts) {
  enum { ESCAPE = 0x0f, EVEX = 0x62, LONG_VEX = 0xc4, SHORT_VEX = 0xc5 };
  for (int i = 0; i < MAX_PREFIXES && one_byte_forms[*parts->at] == 'p'; i++)
    parts->is_16_bit |= *parts->at++ == 0x66;
  if (*parts->at >> 4 == 4) parts->rex = *parts->at++;
  const uint8_t *first = parts->at;
  if (*first == ESCAPE) {
    parts->map = first[1] == 0x38 ? 2 : first[1] == 0x3a ? 3 : 1;
    parts->at += parts->map == 1 ? 1 : 2;
  } else if (*first == SHORT_VEX || *first == LONG_VEX || *first == EVEX) {
    parts->map = *first == SHORT_VEX ? 1 : first[1] & 7;
    parts->at += *first == SHORT_VEX ? 2 : *first == LONG_VEX ? 3 : 4;
  }
  parts->opcode = *parts->at++;
  if (parts->map > 1) return "mBxmmx"[parts->map - 2];
  return (parts->map ? two_byte_forms : one_byte_forms)[parts->opcode];
}

static void take_operands(struct parts *parts) {
  uint8_t byte = *parts->at++, mode = byte >> 6, base = byte & 7;
  parts->reg = (byte >> 3 & 7) + (parts->rex & REX_R ? 8 : 0);
  parts->is_in_memory = mode != 3;
  if (parts->is_in_memory && base == RSP) {
    parts->has_index = (*parts->at >> 3 & 7) != RSP;
    base = *parts->at++ & 7;
  }
  parts->operand = base + (parts->rex & REX_B ? 8 : 0);
  parts->displacement = take_signed(parts, mode == 1                             ? 1
                                           : mode == 2 || (!mode && base == RBP) ? 4
                                                                                 : 0);
}

static size_t immediate_bytes(const struct parts *parts, char form) {
  if (form == 't' && parts->reg % 8 < 2) form = parts->opcode & 1 ? 'z' : 'b';
  if (form == 'a' || (form == 'v' && (parts->rex & REX_W))) return 8;
  if (strchr("zZv", form)) return parts->is_16_bit && !(parts->rex & REX_W) ? 2 : 4;
  return form == 'b' || form == 'B';
}

#define EFFECT(name, by) ((struct jvm_instruction){EFFECT_##name, .amount = (by)})

static struct jvm_instruction effect_of_move(int to, int from) {
  if (to == RSP) return from == RBP ? EFFECT(SETS_SP, 0) : EFFECT(LOSES_SP, 0);
  return to == RBP && from == RSP ? EFFECT(SETS_FP, 0) : EFFECT(NONE, 0);
}

// For the instructions with a ModRM byte.
static struct jvm_instruction effect_of_operands(const struct parts *parts) {
  enum { ADD = 0, AND = 4, SUBTRACT = 5, COMPARE = 7 };
  int other = parts->is_in_memory ? -1 : parts->operand, extension = parts->reg % 8;
  bool is_on_stack = parts->is_in_memory && parts->operand == RSP && !parts->has_index;
  switch (parts->opcode) {
    case 0x81:
    case 0x83:
      if (other != RSP || extension == COMPARE) return EFFECT(NONE, 0);
      if (extension == AND && parts->immediate == -16) return EFFECT(ALIGNS_SP, 0);
      if (extension != ADD && extension != SUBTRACT) return EFFECT(LOSES_SP, 0);
      return EFFECT(MOVES_SP, extension == ADD ? parts->immediate : -parts->immediate);
    case 0x01:
    case 0x29:
      return effect_of_move(other, -1);
    case 0x03:
    case 0x2b:
      return effect_of_move(parts->reg, -1);
    case 0x89:
      if (is_on_stack && parts->reg == RBP) return EFFECT(SAVES_FP, parts->displacement);
      return effect_of_move(other, parts->reg);
    case 0x8b:
      return effect_of_move(parts->reg, other);
    case 0x8d:
      if (is_on_stack && parts->reg == RSP) return EFFECT(MOVES_SP, parts->displacement);
      return effect_of_move(parts->reg, -1);
    case 0x8f:
      return EFFECT(POPS, 8);
    case 0xff:
      if (extension == 2) return EFFECT(CALLS, 0);
      if (extension == 4) return EFFECT(JUMPS_INDIRECTLY, 0);
      return extension == 6 ? EFFECT(MOVES_SP, -8) : EFFECT(NONE, 0);
    default:
      return EFFECT(NONE, 0);
  }
}

static struct jvm_instruction effect_of(const struct parts *parts) {
  if (parts->map)
    return parts->map == 1 && parts->opcode >> 4 == 8 ? EFFECT(BRANCHES, parts->immediate)
                                                      : EFFECT(NONE, 0);
  switch (parts->opcode) {
    case 0x50 ... 0x57:
    case 0x68:
    case 0x6a:
    case 0x9c:
      return EFFECT(MOVES_SP, -8);
    case 0x58 ... 0x5f:
    case 0x9d:
      if (parts->rex & REX_B) return EFFECT(POPS, 8);
      if (parts->opcode == 0x58 + RSP) return EFFECT(LOSES_SP, 0);
      return parts->opcode == 0x58 + RBP ? EFFECT(POPS_FP, 8) : EFFECT(POPS, 8);
    case 0x70 ... 0x7f:
      return EFFECT(BRANCHES, parts->immediate);
    case 0xc3:
      return EFFECT(RETURNS, 0);
    case 0xc9:
      return EFFECT(LEAVES, 8);
    case 0xe8:
      return EFFECT(CALLS, 0);
    case 0xe9:
    case 0xeb:
      return EFFECT(JUMPS, parts->immediate);
    default:
      return effect_of_operands(parts);
  }
}

struct jvm_instruction jvm_instruction_decode(const uint8_t code[INSTRUCTION_WINDOW_BYTES]) {
  struct parts parts = {.at = code};
  char form = take_opcode(&parts);
  if (form == 'x' || form == 'p') return EFFECT(UNKNOWN, 0);
  if (strchr("mBZt", form)) take_operands(&parts);
  parts.immediate = take_signed(&parts, immediate_bytes(&parts, form));
  struct jvm_instruction instruction = effect_of(&parts);
  instruction.bytes = parts.at - code;
  return instruction;
}
