#include "src/profiling/disassembly/rule_deriver.h"

#include "test/unit/unit.h"

#define CODE(bytes) ((struct elf_bytes){(const uint8_t *)(bytes), sizeof(bytes) - 1, 0})

// The rule at an offset in one function, for either CPU.
static struct rule derive(uint16_t machine, struct elf_bytes code, uint64_t offset) {
  struct elf_file file = {.elf = (Elf *)&file, {{[EI_CLASS] = ELFCLASS64}, .e_machine = machine}};
  AUTO_DECODER struct decoder decoder;
  assert_true(decoder_init(&decoder, &file));
  decoder.file = NULL;
  decoder.copy = code;
  derived_rules rules = {0};
  assert_true(rule_deriver_run(
      &decoder, &(struct code_range){0, code.size, true, .function_count = 1}, &rules));
  const struct derived_row *row = derived_rows_find(rules.items, rules.count, offset);
  struct rule rule = row ? row->rule : (struct rule){0};
  VECTOR_FREE(&rules);
  return rule;
}

TEST(a_rule_follows_the_stack_pointer_or_the_frame_pointer) {
  // push %rbx; sub $32, %rsp; add $32, %rsp; pop %rbx; ret
  struct rule rule = derive(EM_X86_64, CODE("\x53\x48\x83\xec\x20\x48\x83\xc4\x20\x5b\xc3"), 5);
  assert_true(rule.kind == RULE_DERIVED_FROM_SP && rule.base_offset == 48 &&
              rule.return_offset == -8);
  // stp x29, x30, [sp, #-32]!; mov x29, sp; ldp x29, x30, [sp], #32; ret
  rule = derive(EM_AARCH64,
                CODE("\xfd\x7b\xbe\xa9\xfd\x03\x00\x91\xfd\x7b\xc2\xa8\xc0\x03\x5f\xd6"), 8);
  assert_true(rule.kind == RULE_DERIVED_FROM_FP && rule.base_offset == 32 &&
              rule.return_offset == -24);
}

TEST(code_that_contradicts_itself_has_no_derived_rule) {
  assert_false(rule_is_derived(derive(EM_X86_64, CODE("\x53\xc3"), 0)));  // push %rbx; ret
}
