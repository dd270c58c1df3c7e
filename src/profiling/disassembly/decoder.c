#include "src/profiling/disassembly/decoder.h"

#include <dlfcn.h>
#include <string.h>

#include "src/base/macros.h"
#include "src/profiling/arch/cpu.h"

#define QUOTE(text) #text
#define LIBRARY_OF(version) "libcapstone.so." QUOTE(version)
#define LIBRARY LIBRARY_OF(CS_API_MAJOR)

enum { BLOCK_BYTES = 4096, MAX_INSTRUCTION_BYTES = 15, ARM64_INSTRUCTION_BYTES = 4 };

static const struct {
  uint16_t machine;
  uint8_t class;
  cs_arch arch;
  cs_mode mode;
} sets[] = {
    [SET_X86_64] = {EM_X86_64, ELFCLASS64, CS_ARCH_X86, CS_MODE_64},
    [SET_I386] = {EM_386, ELFCLASS32, CS_ARCH_X86, CS_MODE_32},
    [SET_ARM64] = {EM_AARCH64, ELFCLASS64, CS_ARCH_ARM64, CS_MODE_ARM},
};

static bool fail(struct decoder *decoder, const char *problem) {
  decoder->problem = problem;
  return false;
}

bool decoder_init(struct decoder *decoder, const struct elf_file *file) {
  *decoder = (struct decoder){.file = file};
  uint16_t machine = !file ? cpu.elf_machine : file->elf ? file->header.e_machine : EM_NONE;
  uint8_t class = file ? file->header.e_ident[EI_CLASS] : ELFCLASS64;
  while (machine != sets[decoder->set].machine || class != sets[decoder->set].class) {
    // There is nothing to report: the frames of such a file are only named.
    if (++decoder->set == COUNT_OF(sets)) return fail(decoder, "");
  }
  if (decoder->set == SET_I386) decoder->got_address = elf_file_dynamic(file, DT_PLTGOT);
  void *library = dlopen(LIBRARY, RTLD_NOW);
  if (!library) return fail(decoder, LIBRARY " is missing; install Capstone");
  decoder->cs_disasm_iter = FIND_FUNCTION(library, cs_disasm_iter);
  decoder->cs_free = FIND_FUNCTION(library, cs_free);
  decoder->cs_close = FIND_FUNCTION(library, cs_close);
  if (FIND_FUNCTION(library, cs_open)(sets[decoder->set].arch, sets[decoder->set].mode,
                                      &decoder->handle) ||
      FIND_FUNCTION(library, cs_option)(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON)) {
    return fail(decoder, LIBRARY " was built without this CPU");
  }
  decoder->decoded = FIND_FUNCTION(library, cs_malloc)(decoder->handle);
  return decoder->decoded;
}

void decoder_deinit(struct decoder *decoder) {
  if (decoder->decoded) decoder->cs_free(decoder->decoded, 1);
  if (decoder->handle) decoder->cs_close(&decoder->handle);
  hash_map_free_all(&decoder->blocks);
}

// Blocks overlap, so that no instruction is split.
struct elf_bytes decoder_bytes_at(struct decoder *decoder, uint64_t address) {
  if (!decoder->file) {
    uint64_t offset = MIN(address - decoder->copy.address, decoder->copy.size);
    return (struct elf_bytes){decoder->copy.data + offset, decoder->copy.size - offset, address};
  }
  uint64_t key = address / BLOCK_BYTES, limit = BLOCK_BYTES + MAX_INSTRUCTION_BYTES;
  const struct elf_bytes *known = hash_map_get(&decoder->blocks, key);
  struct elf_bytes block =
      known ? *known : elf_file_loaded(decoder->file, key * BLOCK_BYTES, limit);
  if (address - block.address >= block.size) {  // A segment may start inside a block.
    block = elf_file_loaded(decoder->file, address, limit);
    known = NULL;
  }
  if (!block.data) return block;
  if (!known) hash_map_put_copy(&decoder->blocks, key, &block, sizeof block);
  uint64_t inside = address - block.address;
  return (struct elf_bytes){block.data + inside, block.size - inside, address};
}

struct instruction decoder_read(struct decoder *decoder, uint64_t address) {
  struct instruction instruction = {
      address, decoder->set == SET_ARM64 ? ARM64_INSTRUCTION_BYTES : 1, .flow = FLOW_UNKNOWN};
  if (address != decoder->next_address) decoder->constant.name = decoder->loaded.name = 0;
  struct elf_bytes code = decoder_bytes_at(decoder, address);
  size_t size = code.size;
  if (size < instruction.size) return instruction;
  if (decoder->cs_disasm_iter(decoder->handle, &code.data, &size, &address, decoder->decoded)) {
    instruction.size = decoder->decoded->size;
    instruction.flow = FLOW_NEXT;
    decoder->next_address = address;
    if (decoder->set == SET_ARM64) {
      decoder_describe_arm(decoder, &instruction);
    } else {
      decoder_describe_x86(decoder, &instruction);
    }
  } else if (decoder->set == SET_ARM64) {
    uint32_t word;
    memcpy(&word, code.data, sizeof word);
    decoder_describe_new_arm(word, &instruction);
  }
  return instruction;
}
