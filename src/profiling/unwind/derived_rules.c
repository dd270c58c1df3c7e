#include "src/profiling/unwind/derived_rules.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/profiling/jit/jit_code.h"
#include "src/profiling/jit/jit_reader.h"
#include "src/profiling/unwind/cfi.h"

enum { DERIVATION_STEP_BYTES = 8 * 1024 };

struct span {
  uint64_t start;
  uint64_t end;
};

static void leave_out_fdes(const struct image *image, enum image_part part, uint64_t address,
                           struct span *gap) {
  const struct fde_range *fdes = image_part(image, part);
  size_t count = image->parts[part].size / sizeof *fdes;
  size_t next = ranges_count_up_to(fdes, count, address);
  if (next) gap->start = MAX(gap->start, MIN(address, fdes[next - 1].start + fdes[next - 1].size));
  if (next < count) gap->end = MIN(gap->end, fdes[next].start);
}

// The code around an address that has no CFI.
static struct span gap_around(const struct image *image, uint64_t address) {
  struct span gap = {address, address};
  for (size_t i = 0; i < IMAGE_MAX_SEGMENTS; i++) {
    const struct image_segment *segment = &image->segments[i];
    if (address - segment->address < segment->size)
      gap = (struct span){segment->address, segment->address + segment->size};
  }
  leave_out_fdes(image, IMAGE_EH_FDES, address, &gap);
  leave_out_fdes(image, IMAGE_DEBUG_FDES, address, &gap);
  return gap;
}

static void add_function_starts(const struct image *image, struct code_range *range) {
  const struct symbol *symbols = image_part(image, IMAGE_SYMBOLS);
  size_t count = image->parts[IMAGE_SYMBOLS].size / sizeof *symbols;
  for (size_t i = range->start ? ranges_count_up_to(symbols, count, range->start - 1) : 0;
       i < count && symbols[i].start - range->start < range->size &&
       range->function_count < MAX_FUNCTION_STARTS;
       i++) {
    // A function's cold part has a symbol, but is jumped to with the frame already built.
    if (strstr((const char *)image_part(image, IMAGE_NAMES) + symbols[i].name, ".cold")) continue;
    range->function_starts[range->function_count++] = symbols[i].start - range->start;
  }
}

bool derived_rules_keep(struct module *module, uint64_t first, const struct derived_row *rows,
                        size_t count) {
  size_t bytes = sizeof(struct derived_block) + count * sizeof *rows;
  struct derived_block *block = malloc(bytes);
  if (!block || !hash_map_put(&module->derived_blocks, first, block)) {
    free(block);
    return false;
  }
  block->count = count;
  if (count) memcpy(block->rows, rows, count * sizeof *rows);
  module->derived_bytes += bytes;
  return true;
}

static void ask_helper(const struct module_view *view, uint64_t key,
                       const struct file_request *request) {
  struct file_reply reply;
  view->context->derivations += 1 + request->code.size / DERIVATION_STEP_BYTES;
  AUTO_CLOSE int answer = module_ask(view, request, &reply);
  struct stat status;
  size_t bytes = answer < 0 || fstat(answer, &status) ? 0 : status.st_size;
  struct derived_row *rows =
      bytes ? mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, answer, 0) : MAP_FAILED;
  if (rows != MAP_FAILED) {
    derived_rules_keep(view->module, key, rows, bytes / sizeof *rows);
    munmap(rows, bytes);
  } else if (reply.status == FILE_BAD) {  // After any other failure, the module tries again later.
    derived_rules_keep(view->module, key, NULL, 0);
    if (!*reply.problem || view->context->has_reported_deriving) return;
    log_line("cannot follow code that has no unwind tables: %s", reply.problem);
    view->context->has_reported_deriving = true;
  }
}

static struct derived_row find(const struct module_view *view, uint64_t address,
                               bool lacks_frame_pointer) {
  const struct fde_range *fde = image_find_fde(view->module->image, address);
  struct span gap = fde ? (struct span){fde->start, fde->start + fde->size}
                        : gap_around(view->module->image, address);
  uint64_t block = address - address % DERIVED_BLOCK_BYTES;
  uint64_t key = MAX(block, gap.start) ^ (uint64_t)lacks_frame_pointer << 63;
  if (!hash_map_get(&view->module->derived_blocks, key) && !view->module->retry_at_ns) {
    struct file_request request;
    module_request_init(view, FILE_DERIVE_RULES, &request);
    code_range_init(&request.code, block, gap.start, gap.end);
    request.code.lacks_frame_pointer = lacks_frame_pointer;
    add_function_starts(view->module->image, &request.code);
    // In a stripped file, only the CFI tells a function from the cold part of one.
    if (fde && request.code.start == fde->start && !request.code.function_count &&
        cfi_has_no_frame_at(view->module, fde->start))
      request.code.function_starts[request.code.function_count++] = 0;
    ask_helper(view, key, &request);
  }
  const struct derived_block *known = hash_map_get(&view->module->derived_blocks, key);
  const struct derived_row *row =
      known ? derived_rows_find(known->rows, known->count, address) : NULL;
  return row ? *row
             : (struct derived_row){.rule.kind = known ? RULE_FRAME_POINTER : RULE_UNREADABLE_FILE};
}

struct derived_row derived_rules_find(const struct module_view *view, uint64_t address) {
  return find(view, address, false);
}

struct rule derived_rules_find_from_sp(const struct module_view *view, uint64_t address) {
  return find(view, address, true).rule;
}

// `otherwise` is for code that could not be read.
static struct rule kept_rule(const struct module *module, uint64_t key, uint64_t address,
                             enum rule_kind otherwise) {
  const struct derived_block *known = hash_map_get(&module->derived_blocks, key);
  const struct derived_row *row =
      known ? derived_rows_find(known->rows, known->count, address) : NULL;
  return row ? row->rule : (struct rule){.kind = otherwise};
}

struct rule derived_rules_find_in_jit(const struct module_view *view, uint64_t key, uint64_t start,
                                      uint64_t size, uint64_t address) {
  if (!hash_map_get(&view->module->derived_blocks, key) && !view->module->retry_at_ns &&
      size <= MAX_JIT_FUNCTION_BYTES) {
    struct file_request request;
    module_request_init(view, FILE_DERIVE_JIT_RULES, &request);
    request.code = (struct code_range){start, .size = size};
    ask_helper(view, key, &request);
  }
  return kept_rule(view->module, key, address, RULE_MAYBE_FRAMELESS);
}

// The copy in a jitdump is of the code as it was named, and outlasts the process.
static void ask_about_generated(const struct module_view *view, uint64_t key,
                                struct function_extent code, bool is_tail) {
  struct module_view asked = {view->context, view->module, .space = view->space};
  struct file_request request;
  if (code.code_offset) asked.mapping = jit_reader_find_dump(view->space);
  file_request_init(&request, FILE_DERIVE_JIT_RULES, &view->space->owner, asked.mapping);
  request.offset = asked.mapping ? code.code_offset : 0;
  request.code = (struct code_range){code.start, code.size, .is_tail = is_tail};
  ask_helper(&asked, key, &request);
}

struct rule derived_rules_find_in_named(const struct module_view *view,
                                        const struct named_range *function, uint64_t address) {
  uint64_t key = jit_code_key_of(function);
  if (!hash_map_get(&view->module->derived_blocks, key) &&
      function->whole.size <= MAX_JIT_FUNCTION_BYTES)
    ask_about_generated(view, key, function->whole, false);
  return kept_rule(view->module, key, address, RULE_UNKNOWN_JIT_FRAME);
}

// Nothing tells when code with no name is replaced, so its rules are kept only for a while.
struct rule derived_rules_find_in_tail(struct tail_rules *rules, const struct module_view *view,
                                       uint64_t pc) {
  enum { MAX_TAIL_BYTES = 2048, KEPT_S = 4, KEY = 2 };  // No function has that key.
  uint64_t code = hash_mix(view->space->owner.serial) ^ pc, now_ns = view->context->now_ns;
  struct tail_rule *kept = &rules->slots[hash_mix(code) % COUNT_OF(rules->slots)];
  if (kept->code == code && now_ns < kept->until_ns) return kept->rule;
  struct function_extent tail = {pc, .size = MIN(view->mapping->end - pc, MAX_TAIL_BYTES)};
  ask_about_generated(view, KEY, tail, true);
  *kept = (struct tail_rule){code, now_ns + KEPT_S * NS_PER_S,
                             kept_rule(view->module, KEY, pc, RULE_UNKNOWN_JIT_FRAME)};
  module_forget_derived(view->module, KEY);
  return kept->rule;
}
