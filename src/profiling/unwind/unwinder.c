#include "src/profiling/unwind/unwinder.h"

#include "src/base/clock.h"
#include "src/profiling/jit/jit_code.h"
#include "src/profiling/unwind/derived_rules.h"
#include "src/profiling/unwind/rule_finder.h"
#include "src/profiling/unwind/walk.h"

bool unwinder_init(struct unwinder *unwinder) {
  *unwinder = (struct unwinder){.cache.budget_bytes = MODULE_BUDGET_BYTES,
                                .cache.context.jit_operations = &jit_code_operations,
                                .libunwind = general_step_create_space(),
                                .frames = calloc(MAX_USER_FRAMES, sizeof *unwinder->frames),
                                .tail_rules = calloc(1, sizeof *unwinder->tail_rules)};
  return unwinder->libunwind && unwinder->frames && unwinder->tail_rules;
}

bool unwinder_add_reader(struct unwinder *unwinder, uint32_t runtime,
                         const struct reader_operations *operations) {
  struct runtime_reader *reader = calloc(1, operations->bytes);
  if (!reader) return false;
  *reader =
      (struct runtime_reader){operations, runtime, &unwinder->cache, .next = unwinder->readers};
  unwinder->readers = reader;
  return true;
}

void unwinder_clear(struct unwinder *unwinder, bool is_all) {
  READERS_WITH (reader, unwinder->readers, clear) reader->operations->clear(reader, is_all);
  struct definition_writer *definitions = &unwinder->cache.context.definitions;
  definitions_retire_all(definitions, &definitions->markers);
  kernel_names_clear(&unwinder->kernel, &unwinder->cache.context);
  module_cache_clear(&unwinder->cache);
}

void unwinder_deinit(struct unwinder *unwinder) {
  unwinder_clear(unwinder, true);
  for (struct runtime_reader *next; unwinder->readers; unwinder->readers = next) {
    next = unwinder->readers->next;
    free(unwinder->readers);
  }
  definition_writer_deinit(&unwinder->cache.context.definitions);
  free(unwinder->frames);
  free(unwinder->tail_rules);
  if (unwinder->libunwind) unw_destroy_addr_space(unwinder->libunwind);
}

void unwinder_begin_batch(struct unwinder *unwinder, struct buffer *definitions,
                          const char *symbol_folders) {
  struct module_context *context = &unwinder->cache.context;
  context->batch++;
  context->now_ns = clock_ns(CLOCK_MONOTONIC);
  context->symbol_folders = symbol_folders;
  module_cache_sweep(&unwinder->cache);
  definitions_begin(&context->definitions, definitions);
}

static enum runtime_step offer_step(struct walk *walk) {
  enum runtime_step step = STEP_NOT_OURS;
  READERS_WITH (reader, walk->steppers, step) step = step ?: reader->operations->step(reader, walk);
  return step;
}

static bool offer_unmapped_step(struct walk *walk, struct rule *rule) {
  enum runtime_step step = STEP_NOT_OURS;
  READERS_WITH (reader, walk->view.mapping ? NULL : walk->steppers, step_unmapped)
    step = step ?: reader->operations->step_unmapped(reader, walk);
  walk->view.module = NULL;
  *rule = (struct rule){.kind = RULE_STEPPED};
  return step == STEP_TAKEN;
}

// Adds the frame at an address to the result, and gives its rule.
static inline __attribute__((always_inline)) bool add_frame(struct walk *walk, uint64_t pc,
                                                            struct unwound *result,
                                                            struct rule *rule) {
  const struct module_view *view = &walk->view;
  uint64_t inside = pc - walk->is_return;
  if (UNLIKELY(result->depth == MAX_USER_FRAMES)) return walk_stop(walk, STACK_TRUNCATED);
  if (UNLIKELY(!view->module || inside < view->mapping->start || inside >= view->mapping->end) &&
      !walk_enter(walk, inside)) {
    return offer_unmapped_step(walk, rule);
  }
  *rule =
      *rule_cache_slot(&view->module->rules[walk->is_return], rule_key(module_offset_of(view, pc)));
  if (UNLIKELY(!rule->kind)) {
    enum runtime_step step = view->module->jit ? offer_step(walk) : STEP_NOT_OURS;
    *rule = (struct rule){.kind = RULE_STEPPED};
    if (step) return step == STEP_TAKEN;
    const struct buffer *definitions = view->context->definitions.out;
    size_t old_bytes = definitions->size;
    *rule = rule_finder_find(walk->unwinder->readers, view, pc, walk->is_return);
    if (!rule->location) return walk_stop(walk, STACK_OUT_OF_MEMORY);
    if (definitions->size != old_bytes && !walk_has_time(walk)) return false;
  }
  result->frames[result->depth++] =
      (struct unwound_frame){rule->location, walk->registers.values[REGISTER_SP]};
  return true;
}

static void restart(struct walk *walk, struct unwound *result) {
  walk->view = (struct module_view){&walk->unwinder->cache.context, .space = walk->sample->space};
  walk->registers = walk->sample->registers;
  walk->is_return = walk->is_past_signal = walk->is_sp_too_low = walk->lacked_register = false;
  memset(walk->runtime_words, 0, sizeof walk->runtime_words);
  walk->result = result;
  result->depth = 0;
}

static void run(struct walk *walk, struct unwound *result) {
  restart(walk, result);
  bool is_slow = walk->keeps_all_registers || walk->checks_calls || walk->sample->is_32_bit;
  int last_fast_kind = is_slow ? RULE_NONE : RULE_FROM_FP;
  for (struct rule rule; add_frame(walk, walk->registers.values[REGISTER_PC], result, &rule);) {
    if (UNLIKELY(walk->is_sp_too_low) && rule.kind != RULE_STEPPED && !walk_recover_sp(walk, rule))
      return;
    bool has_stepped = rule.kind <= last_fast_kind ? walk_step_by_rule(walk, rule, sizeof(uint64_t))
                       : walk->checks_calls        ? walk_step_checked(walk, rule)
                                                   : walk_step(walk, rule);
    if (!has_stepped) return;
  }
}

// From the moment that an exec replaces the memory, the old registers point at nothing.
static bool is_in_exec(struct walk *walk, const struct unwound *result) {
  struct code_window code;
  uint64_t pc = walk->sample->registers.values[REGISTER_PC];
  return result->depth == 1 && walk_enter(walk, pc) && module_read_window(&walk->view, pc, &code) &&
         cpu_is_after_exec(&code);
}

static void walk_once(struct unwinder *unwinder, const struct stack_sample *sample,
                      struct runtime_reader *steppers, struct unwound *result) {
  struct walk walk = {unwinder, .sample = sample, .steppers = steppers};
  run(&walk, result);
  if (UNLIKELY(walk.lacked_register)) {
    walk.keeps_all_registers = true;
    run(&walk, result);
  }
  // Faulty CFI leads to a word that only looks like a return address, and from there astray.
  if (UNLIKELY(walk.end != STACK_WHOLE && walk.end != STACK_TRUNCATED &&
               walk.end != STACK_PARKED_CALLERS)) {
    walk.checks_calls = true;
    run(&walk, result);
  }
  result->end = walk.end;
  if (UNLIKELY(walk.end != STACK_WHOLE) && is_in_exec(&walk, result)) result->end = STACK_IN_EXEC;
}

void unwinder_walk(struct unwinder *unwinder, const struct stack_sample *sample,
                   struct unwound *result) {
  struct runtime_reader *steppers =
      unwinder->cache.context.uses_runtimes ? unwinder->readers : NULL;
  for (bool is_confirmed = false; !is_confirmed;) {
    walk_once(unwinder, sample, steppers, result);
    is_confirmed = true;
    READERS_WITH (reader, steppers, confirm) is_confirmed &= reader->operations->confirm(reader);
  }
}

// The ABI asks the outermost frame to clear the frame pointer, but code that keeps none may clear
// it too. So a stack is whole only at a known root.
void unwinder_walk_frame_pointers(struct unwinder *unwinder, const struct stack_sample *sample,
                                  struct unwound *result) {
  struct walk walk = {.unwinder = unwinder, .sample = sample};
  restart(&walk, result);
  for (struct rule rule; add_frame(&walk, walk.registers.values[REGISTER_PC], result, &rule);) {
    // Where the innermost function has no frame yet, the frame pointer would skip its caller.
    enum rule_kind kind = rule_as_from_cfi(rule).kind;
    bool is_frameless =
        !walk.is_return &&
        (kind == RULE_FROM_SP || kind == RULE_NO_FRAME || kind == RULE_LINK_REGISTER ||
         kind == RULE_FRAMELESS || kind == RULE_UNKNOWN_CALLER || kind == RULE_MAYBE_FRAMELESS ||
         kind == RULE_UNKNOWN_JIT_FRAME);
    bool has_stepped =
        kind == RULE_ROOT || is_frameless ? walk_step(&walk, rule) : walk_step_frame_pointer(&walk);
    if (!has_stepped) break;
  }
  result->end = walk.end;
}

void unwinder_name_chain(struct unwinder *unwinder, const struct address_space *space,
                         const uint64_t *addresses, size_t count, struct unwound *result) {
  struct walk walk = {.unwinder = unwinder, .view = {&unwinder->cache.context, .space = space}};
  struct rule rule = {0};
  result->depth = 0;
  for (size_t i = 0; i < count && rule.kind != RULE_ROOT; i++) {
    walk.is_return = i;
    if (!add_frame(&walk, addresses[i], result, &rule)) break;
  }
  result->end = rule.kind == RULE_ROOT ? STACK_WHOLE : STACK_NO_FRAME_POINTER;
}
