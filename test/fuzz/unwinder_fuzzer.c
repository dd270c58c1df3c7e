// A walk over any stack, registers, code, .eh_frame and .debug_frame, in that order. A last byte
// chooses the instruction set. Rules are derived from the code as a helper would derive them.
#include <sys/mman.h>

#include "src/base/file.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/disassembly/instruction.h"
#include "src/profiling/disassembly/rule_deriver.h"
#include "src/profiling/helper/image_builder.h"
#include "src/profiling/runtimes/python/jit_frames.h"
#include "src/profiling/runtimes/readers.h"
#include "src/profiling/unwind/derived_rules.h"
#include "src/profiling/unwind/walk.h"
#include "test/fuzz/fuzzer.h"

enum { CODE = 0x1000, EH_FRAME = 0x2000, STACK = 0x7000, KEY_VDSO = 3 };

static int make_elf(struct cursor code, struct cursor eh_frame, struct cursor debug_frame) {
  struct layout {
    Elf64_Ehdr file;
    Elf64_Phdr code;
    Elf64_Shdr sections[4];
    char names[32];
  } elf = {{{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
            ET_DYN,
            cpu.elf_machine,
            EV_CURRENT,
            .e_phoff = offsetof(struct layout, code),
            offsetof(struct layout, sections),
            0,
            sizeof elf.file,
            sizeof elf.code,
            1,
            sizeof *elf.sections,
            4,
            1},
           {PT_LOAD, PF_X, CODE, CODE, .p_filesz = CODE_BLOCK_BYTES},
           {{0},
            {0, SHT_STRTAB, .sh_offset = offsetof(struct layout, names), sizeof elf.names},
            {1, SHT_PROGBITS, 0, EH_FRAME, .sh_offset = EH_FRAME, eh_frame.left},
            {11, SHT_PROGBITS, .sh_offset = EH_FRAME + eh_frame.left, debug_frame.left}},
           "\0.eh_frame\0.debug_frame"};
  int fd = memfd_create("elf", 0);
  file_write_all(fd, &elf, sizeof elf);
  if (pwrite(fd, code.at, MIN(code.left, CODE_BLOCK_BYTES), CODE) < 0 || ftruncate(fd, EH_FRAME))
    abort();
  lseek(fd, EH_FRAME, SEEK_SET);
  file_write_all(fd, eh_frame.at, eh_frame.left);
  file_write_all(fd, debug_frame.at, debug_frame.left);
  return fd;
}

static void add_derived_rules(struct module *module, const struct elf_file *binary,
                              size_t code_bytes) {
  struct code_range range;
  code_range_init(&range, CODE, CODE, CODE + MIN(code_bytes, CODE_BLOCK_BYTES));
  range.function_count = 1;
  derived_rules rules = {0};
  AUTO_DECODER struct decoder decoder;
  if (!decoder_init(&decoder, binary) || !rule_deriver_run(&decoder, &range, &rules)) abort();
  derived_rules_keep(module, CODE, rules.items, rules.count);
  VECTOR_FREE(&rules);
}

// The module stands in for the vDSO, with all its code read, so that no helper process is needed.
static struct module *add_module(struct unwinder *unwinder, struct cursor *in) {
  struct cursor code = fuzz_part(in), eh_frame = fuzz_part(in), debug_frame = fuzz_part(in);
  AUTO_ELF_FILE struct elf_file binary;
  elf_file_open(&binary, make_elf(code, eh_frame, debug_frame));
  uint8_t set = cursor_u8(in);
  if (set == SET_I386 && cpu_32_bit) {
    binary.header.e_machine = EM_386;
    binary.header.e_ident[EI_CLASS] = ELFCLASS32;
  }
  AUTO_CLOSE int image = image_build(&binary, &(struct debug_search){-1, "", .folders = ""}, NULL,
                                     &(struct file_reply){0});
  struct module *module = calloc(1, sizeof *module);
  if (!module || !module_attach_image(module, image) || !module_reserve_rules(module)) abort();
  for (uint64_t offset = 0; offset <= CODE + CODE_BLOCK_BYTES; offset += CODE_BLOCK_BYTES) {
    struct code_block *block = calloc(1, sizeof *block);
    if (!block) abort();
    block->is_read = true;
    memcpy(block->bytes, code.at, MIN(code.left, sizeof block->bytes));
    hash_map_put(&module->code_blocks, offset, block);
  }
  if (set == SET_ARM64) binary.header.e_machine = EM_AARCH64;
  add_derived_rules(module, &binary, code.left);
  hash_map_put(&unwinder->cache.modules, hash_mix(true) << 2 | KEY_VDSO, module);
  unwinder->cache.context.is_ending = true;  // Whatever else it asks for fails at once.
  return module;
}

// The module also stands in for CPython's file, and the first address for the code of its JIT.
static void step_through_pythons_jit(struct unwinder *unwinder, const struct stack_sample *sample,
                                     struct module *module, uint64_t jit_entry) {
  struct image *mapped = module->image;
  AUTO_FREE struct image *image = malloc(module->image_bytes);
  if (!image) abort();
  module->image = memcpy(image, mapped, module->image_bytes);
  struct python_build build = {PYTHON_FIRST_WITH_JIT, .is_known = true, .jit_entry = jit_entry};
  memcpy(image->runtime.words, &build, sizeof build);
  struct mapping *mapping = (struct mapping *)address_space_find(sample->space, CODE);
  mapping->file = &(struct mapped_file){0};
  struct python_jit jit = {0};
  struct module_context *context = &unwinder->cache.context;
  python_jit_add_file(&jit, &(struct module_view){context, module, .mapping = mapping});
  struct walk walk = {unwinder, sample, &(struct unwound){.frames = unwinder->frames},
                      .view = {context, .space = sample->space}, .registers = sample->registers};
  if (python_jit_step(&jit, &walk) == STEP_TAKEN &&
      (!address_space_find(sample->space, walk.registers.values[REGISTER_PC]) ||
       walk.registers.values[REGISTER_SP] < sample->registers.values[REGISTER_SP]))
    abort();
  python_jit_clear(&jit, context);
  mapping->file = NULL;
  module->image = mapped;
}

FUZZ() {
  struct cursor stack = fuzz_part(&in), registers = fuzz_part(&in);
  AUTO_FREE uint8_t *bytes = (uint8_t *)fuzz_text(stack);
  struct address_space *space = address_space_create();
  address_space_map(&space,
                    &(struct mapping_report){CODE, CODE + CODE_BLOCK_BYTES, CODE, .path = "[vdso]"},
                    1, 0);
  struct stack_sample sample = {space, .stack = {bytes, STACK, .size = stack.left}};
  for (int slot = 0; slot < REGISTER_SLOTS; slot++)
    registers_set(&sample.registers, slot, cursor_u16(&registers));
  AUTO_BUFFER struct buffer definitions = {0};
  struct unwinder unwinder;
  unwinder_init(&unwinder);
  runtime_readers_add_all(&unwinder);
  unwinder_begin_batch(&unwinder, &definitions, "");
  struct module *module = add_module(&unwinder, &in);
  sample.is_32_bit = module->image->is_32_bit;
  unwinder_walk(&unwinder, &sample, &(struct unwound){.frames = unwinder.frames});
  unwinder_walk_frame_pointers(&unwinder, &sample, &(struct unwound){.frames = unwinder.frames});
  step_through_pythons_jit(&unwinder, &sample, module, 0);
  step_through_pythons_jit(&unwinder, &sample, module, CODE);
  unwinder_deinit(&unwinder);
  address_space_release(space);
}
