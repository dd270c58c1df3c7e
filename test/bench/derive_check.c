// derive_check FILE [STEP]: derives rules from the instructions of an x86 or arm64 file, as if it
// had neither CFI nor symbols, and compares them with its .eh_frame at every instruction. With a
// STEP, it takes only one block of code in so many. It prints figures, and each wrong rule on
// standard error.
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>

#include "src/base/macros.h"
#include "src/profiling/disassembly/decoder.h"
#include "src/profiling/disassembly/rule_deriver.h"
#include "src/profiling/elf/fde_list.h"

enum outcome {
  SAME,
  // One finds the frame's base from the stack pointer and the other from the frame pointer, or the
  // CFI has an expression. They agree on all else.
  OTHER_BASE,
  NO_RULE,
  WRONG,
  OUTCOMES,
};

struct check {
  struct elf_file file;
  struct decoder decoder;
  Dwarf_CFI *cfi;
  fde_list functions;
  uint64_t instructions[OUTCOMES];
  uint64_t calls[OUTCOMES];
};

enum { ELSEWHERE = 1 };

// Where the CFI has a register: at an offset from the base, in itself (zero), or ELSEWHERE.
static int64_t place_of(Dwarf_Frame *row, int column) {
  Dwarf_Op storage[3], *ops;
  size_t count;
  if (dwarf_frame_register(row, column, storage, &ops, &count)) return ELSEWHERE;
  if (!count) return ops ? ELSEWHERE : 0;
  if (count == 1 && ops->atom == DW_OP_regx) return ELSEWHERE;
  return count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst
             ? (int64_t)ops[1].number
             : ELSEWHERE;
}

// Between a save and the first write, and after a restore, a value is in both places, and compilers
// tell of the move when it suits them. In a call the link register is never in both.
static bool is_same_place(int64_t ours, int64_t theirs, bool is_call) {
  return ours == theirs || (!is_call && theirs != ELSEWHERE && (!ours || !theirs));
}

static enum outcome compare(const struct check *check, Dwarf_Frame *row, struct rule rule,
                            bool is_call) {
  if (!rule_is_derived(rule)) return NO_RULE;
  static const unsigned columns[][2] = {
      [SET_X86_64] = {7, 6}, [SET_I386] = {4, 5}, [SET_ARM64] = {31, 29}};
  bool is_by_fp = rule.kind == RULE_DERIVED_FROM_FP;
  unsigned sp = columns[check->decoder.set][0], fp = columns[check->decoder.set][1];
  int64_t word = check->decoder.set == SET_I386 ? 4 : 8;
  Dwarf_Op *base;
  size_t count;
  if (dwarf_frame_cfa(row, &base, &count) || !count) return WRONG;
  int64_t returns = place_of(row, dwarf_frame_info(row, NULL, NULL, NULL));
  if (!is_same_place(rule.return_offset, returns, is_call) ||
      (rule.fp_words != RULE_FP_LOST &&
       !is_same_place(rule.fp_words * word, place_of(row, (int)fp), is_call))) {
    return WRONG;
  }
  if (count != 1 || base->atom != DW_OP_bregx || base->number != (is_by_fp ? fp : sp))
    return OTHER_BASE;
  return (int64_t)base->number2 == rule.base_offset ? SAME : WRONG;
}

static void check_function(struct check *check, const struct fde_range *function,
                           const derived_rules *rules, uint64_t block) {
  uint64_t end = MIN(function->start + function->size, block + DERIVED_BLOCK_BYTES);
  struct instruction next;
  for (uint64_t at = function->start; at < end; at += next.size) {
    next = decoder_read(&check->decoder, at);
    if (next.flow == FLOW_UNKNOWN && check->decoder.set != SET_ARM64)
      return;  // We would be out of step.
    AUTO_FREE Dwarf_Frame *row = NULL;
    if (at < block || next.is_padding || dwarf_cfi_addrframe(check->cfi, at, &row)) continue;
    // As in a walk, a call is looked up by the last byte before its return address.
    bool is_call = next.flow == FLOW_CALL;
    const struct derived_row *ours =
        derived_rows_find(rules->items, rules->count, is_call ? at + next.size - 1 : at);
    struct rule rule = ours ? ours->rule : (struct rule){0};
    enum outcome outcome = compare(check, row, rule, is_call);
    check->instructions[outcome]++;
    check->calls[outcome] += is_call;
    if (outcome != WRONG) continue;
    fprintf(stderr, "%" PRIx64 " in %" PRIx64 ": kind %d, base %d, return %d, fp %d\n", at,
            function->start, (int)rule.kind, (int)rule.base_offset, (int)rule.return_offset,
            (int)rule.fp_words);
  }
}

static bool check_block(struct check *check, uint64_t block, const GElf_Shdr *text) {
  struct code_range range;
  code_range_init(&range, block, text->sh_addr, text->sh_addr + text->sh_size);
  derived_rules rules = {0};
  AUTO_DECODER struct decoder decoder;
  bool is_done = decoder_init(&decoder, &check->file) && rule_deriver_run(&decoder, &range, &rules);
  if (!is_done) fprintf(stderr, "derive_check: out of memory\n");
  VECTOR_EACH (function, &check->functions) {
    if (function->start >= text->sh_addr && function->start + function->size > block &&
        function->start < text->sh_addr + text->sh_size) {
      check_function(check, function, &rules, block);
    }
  }
  VECTOR_FREE(&rules);
  return is_done;
}

int main(int argc, char **argv) {
  static struct check check;
  GElf_Shdr text;
  if (argc < 2 || !elf_file_open(&check.file, open(argv[1], O_RDONLY)) ||
      !elf_file_find_section(&check.file, ".text", &text) ||
      !(check.cfi = dwarf_getcfi_elf(check.file.elf)) ||
      !decoder_init(&check.decoder, &check.file)) {
    fprintf(stderr, "derive_check: %s\n",
            check.decoder.problem ?: "give an ELF file that has .text and .eh_frame");
    return 2;
  }
  fde_list_collect(&check.file, fde_list_find_eh_frame(&check.file), true, &check.functions,
                   &(uint64_t){0});
  uint64_t step = (argc > 2 ? strtoul(argv[2], NULL, 10) ?: 1 : 1) * DERIVED_BLOCK_BYTES;
  for (uint64_t block = text.sh_addr - text.sh_addr % DERIVED_BLOCK_BYTES;
       block < text.sh_addr + text.sh_size; block += step) {
    if (!check_block(&check, block, &text)) return 1;
  }
  static const char *const names[] = {"same", "other_base", "no_rule", "wrong"};
  for (int i = 0; i < OUTCOMES; i++) {
    printf("%s %" PRIu64 "\n%s_calls %" PRIu64 "\n", names[i], check.instructions[i], names[i],
           check.calls[i]);
  }
  return 0;
}
