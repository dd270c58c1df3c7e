// Decodes the x86 or arm64 code of an ELF file, with Capstone.
//
// Capstone is loaded at the first use. Linking it would make every process of ours apply its 77,000
// relocations at the start, and keep the 1.8 MB that they dirty.
#pragma once

#include <capstone/capstone.h>

#include "src/base/hash_map.h"
#include "src/profiling/disassembly/instruction.h"
#include "src/profiling/elf/elf_file.h"

// What an earlier instruction has put into a register.
struct known_register {
  unsigned name;  // Zero if nothing is known.
  uint64_t value;
};

struct decoder {
  const struct elf_file *file;
  struct elf_bytes copy;  // With no file, the code to decode, which is for this machine.
  const char *problem;    // Why decoder_init has failed. Null if memory ran out.
  enum instruction_set set;
  struct hash_map blocks;  // The code that has been read, by address.
  csh handle;
  cs_insn *decoded;
  __typeof__(cs_disasm_iter) *cs_disasm_iter;
  __typeof__(cs_free) *cs_free;
  __typeof__(cs_close) *cs_close;
  uint64_t got_address;  // A 32-bit PLT stub finds its slot from there.
  // arm64 builds large numbers and addresses in several instructions, which are decoded in a row.
  uint64_t next_address;
  struct known_register constant;
  struct known_register loaded;  // `value` is the address that it was loaded from.
};

// The file may be null. Call decoder_deinit even after a failure.
bool decoder_init(struct decoder *decoder, const struct elf_file *file);
void decoder_deinit(struct decoder *decoder);
#define AUTO_DECODER __attribute__((cleanup(decoder_deinit)))

// The instruction's size is never zero.
struct instruction decoder_read(struct decoder *decoder, uint64_t address);

// The code from an address on, which is enough for one instruction unless its segment ends.
struct elf_bytes decoder_bytes_at(struct decoder *decoder, uint64_t address);

// For decoder.c: each fills in the effects of what Capstone has decoded.
void decoder_describe_x86(struct decoder *decoder, struct instruction *instruction);
void decoder_describe_arm(struct decoder *decoder, struct instruction *instruction);
// The same for an arm64 instruction that is newer than Capstone.
void decoder_describe_new_arm(uint32_t word, struct instruction *instruction);
