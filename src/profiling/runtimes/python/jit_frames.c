#include "src/profiling/runtimes/python/jit_frames.h"

#include "src/base/text.h"
#include "src/profiling/jit/jit_code.h"
#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/list.h"
#include "src/profiling/unwind/walk.h"

// As Python itself calls it in a JIT map.
#define CODE_NAME "py::jit"

enum {
  MAX_CODE_FRAME_BYTES = 256,
  MAX_ENTRY_CODE_BYTES = 128,
  MAX_LOOP_FRAME_BYTES = 4096,
  SMALLEST_PAGE_BYTES = 4096,
};

struct caller {
  uint64_t pc, sp;
  uint64_t fp;  // Zero if unknown.
};

struct search {
  struct walk *walk;
  struct module_view inside;  // Shows the interpreter's code that was found last.
};

static bool has_link_register(void) { return cpu.return_slot != REGISTER_PC; }

// What an entry saves: the registers that a function must keep, and on arm64 eight more for floats.
static uint64_t max_entry_frame_bytes(void) { return has_link_register() ? 176 : 56; }

// Zero if it was not copied.
static uint64_t code_address_at(const struct search *search, uint64_t slot) {
  uint64_t word = 0;
  stack_read(&search->walk->sample->stack, slot, &word);
  return word & cpu.code_address_mask;
}

// Zero for a function that has made a call.
static uint64_t link_register(const struct walk *walk) {
  return has_link_register() && !walk->is_return
             ? walk->registers.values[cpu.return_slot] & cpu.code_address_mask
             : 0;
}

static bool may_have_jit(const struct module_view *view) {
  struct python_build build = python_build_of(&view->module->image->runtime);
  return build.is_known && build.minor >= PYTHON_FIRST_WITH_JIT;
}

static bool follows_indirect_call_by_python(struct search *search, uint64_t address) {
  return walk_call_in_runtime(search->walk, address, RUNTIME_ID(python), &search->inside) ==
             CALL_INDIRECT &&
         may_have_jit(&search->inside);
}

static bool returns_to_entry_function(struct search *search, uint64_t address) {
  const struct module_view *view = &search->inside;
  if (!follows_indirect_call_by_python(search, address)) return false;
  uint64_t entry = python_build_of(&view->module->image->runtime).jit_entry;
  return entry && module_address_of(view->module, module_offset_of(view, address), &address) &&
         address - entry < MAX_ENTRY_CODE_BYTES;
}

// The search runs from the entry's own frame down, so that it meets no word that is left over.
static bool find_entry_function(struct search *search, uint64_t *pc, uint64_t *caller_sp) {
  const struct registers *registers = &search->walk->registers;
  uint64_t sp = registers->values[REGISTER_SP], fp = registers->values[REGISTER_FP];
  if (!registers_have(registers, REGISTER_FP) ||
      fp - sp > MAX_CODE_FRAME_BYTES + max_entry_frame_bytes())
    return false;
  for (*caller_sp = fp; *caller_sp >= sp + 8; *caller_sp -= 8) {
    *pc = code_address_at(search, *caller_sp - 8);
    if (returns_to_entry_function(search, *pc)) return true;
  }
  *pc = link_register(search->walk);
  return returns_to_entry_function(search, *pc);
}

// An address in no known mapping may be that of data. Such a one is aligned to 8, but for its tags.
static bool may_be_generated_entry(const struct search *search, uint64_t address) {
  enum { MAX_TAG = 3 };
  if (address < SMALLEST_PAGE_BYTES || address % SMALLEST_PAGE_BYTES >= MAX_ENTRY_CODE_BYTES)
    return false;
  const struct mapping *mapping = address_space_find(search->walk->view.space, address);
  return mapping ? mapping->kind == MAPPING_ANONYMOUS && !walk_is_in_file(search->walk, address)
                 : has_link_register() || address % 8 > MAX_TAG;
}

// The slot of the interpreter's return address, among those that an entry may have filled.
static uint64_t find_entry_return(struct search *search, uint64_t first, uint64_t bytes) {
  for (uint64_t slot = first; slot <= first + bytes; slot += 8) {
    if (follows_indirect_call_by_python(search, code_address_at(search, slot)) &&
        !python_build_of(&search->inside.module->image->runtime).jit_entry)
      return slot;
  }
  return 0;
}

// Gives the slot of the interpreter's return address, and where the entry's frame begins.
static uint64_t find_generated_entry(struct search *search, uint64_t *entry_sp) {
  const struct walk *walk = search->walk;
  uint64_t sp = walk->registers.values[REGISTER_SP], slot = 0;
  for (uint64_t at = sp; !slot && at < sp + MAX_CODE_FRAME_BYTES; at += 8) {
    *entry_sp = at + 8;
    if (may_be_generated_entry(search, code_address_at(search, at)))
      slot = find_entry_return(search, *entry_sp, max_entry_frame_bytes());
  }
  if (slot || walk->is_return) return slot;
  *entry_sp = sp;
  return may_be_generated_entry(search, walk->registers.values[REGISTER_PC])
             ? find_entry_return(search, sp, max_entry_frame_bytes())
             : 0;
}

static bool is_loops_frame_pointer(const struct search *search, uint64_t loop_sp, uint64_t fp) {
  return fp - loop_sp < MAX_LOOP_FRAME_BYTES &&
         address_space_find(search->walk->view.space, code_address_at(search, fp + 8));
}

// On x86-64, generated code that needs the frame pointer's register has pushed it first of all. In
// 3.13 the entry has. Zero if the interpreter seems to keep no frame pointer.
static uint64_t find_loops_frame_pointer(const struct search *search, uint64_t entry_sp,
                                         uint64_t loop_sp) {
  const struct registers *registers = &search->walk->registers;
  uint64_t candidates[] = {
      registers_have(registers, REGISTER_FP) ? registers->values[REGISTER_FP] : 0,
      code_address_at(search, entry_sp - 16), code_address_at(search, loop_sp - 16)};
  for (size_t i = 0; i < COUNT_OF(candidates); i++)
    if (is_loops_frame_pointer(search, loop_sp, candidates[i])) return candidates[i];
  return 0;
}

// On arm64 an entry saves the frame pointer beside the return address, and each function that makes
// a call does the same. A function that makes none leaves the entry's. This gives the same slot.
static uint64_t find_entry_record(struct search *search) {
  const struct walk *walk = search->walk;
  uint64_t fp = walk->registers.values[REGISTER_FP], sp = walk->registers.values[REGISTER_SP];
  if (!registers_have(&walk->registers, REGISTER_FP) ||
      fp - sp > MAX_CODE_FRAME_BYTES + max_entry_frame_bytes())
    return 0;
  if (may_be_generated_entry(search, code_address_at(search, fp + 8))) {
    fp = code_address_at(search, fp);
  } else if (!may_be_generated_entry(search, link_register(walk)) &&
             !may_be_generated_entry(search, walk->registers.values[REGISTER_PC])) {
    return 0;
  }
  return find_entry_return(search, fp + 8, 0);
}

static bool add_frame(struct python_jit *jit, struct walk *walk) {
  if (!jit->location)
    jit->location = source_function_add_label(&walk->view.context->definitions, JIT_MODULE_PATH,
                                              CODE_NAME, ROLE_RUNTIME);
  return walk_add_frame(walk, jit->location);
}

// Such as a trampoline of -X perf, or the code of another JIT.
static bool has_other_name(const struct walk *walk) {
  uint64_t pc = walk->registers.values[REGISTER_PC] - walk->is_return * cpu.call_bytes;
  const struct named_range *function =
      walk->view.mapping ? jit_code_find(&walk->view, pc).function : NULL;
  return function && !text_starts_with(function->name, CODE_NAME ":");
}

// On arm64, an entry that has not made its frame yet, or has left it, has the interpreter's own
// frame pointer and return address in registers.
static bool is_entry_without_frame(struct search *search) {
  const struct walk *walk = search->walk;
  return may_be_generated_entry(search, walk->registers.values[REGISTER_PC]) &&
         follows_indirect_call_by_python(search, link_register(walk)) &&
         code_address_at(search, walk->registers.values[REGISTER_FP] + 8) != link_register(walk);
}

static bool find_caller(struct search *search, struct caller *caller) {
  uint64_t entry_sp = 0;
  caller->fp = search->walk->registers.values[REGISTER_FP];
  if (find_entry_function(search, &caller->pc, &caller->sp)) return true;
  if (is_entry_without_frame(search)) {
    caller->pc = link_register(search->walk);
    caller->sp = search->walk->registers.values[REGISTER_SP];
    return true;
  }
  uint64_t slot =
      has_link_register() ? find_entry_record(search) : find_generated_entry(search, &entry_sp);
  if (!slot) return false;
  *caller =
      (struct caller){code_address_at(search, slot), slot + 8,
                      has_link_register() ? code_address_at(search, slot - 8)
                                          : find_loops_frame_pointer(search, entry_sp, slot + 8)};
  return true;
}

enum runtime_step python_jit_step(struct python_jit *jit, struct walk *walk) {
  if (!jit->may_exist || walk->sample->is_32_bit) return STEP_NOT_OURS;
  struct search search = {.walk = walk};
  struct caller caller;
  if (!find_caller(&search, &caller) || has_other_name(walk)) return STEP_NOT_OURS;
  if (!add_frame(jit, walk)) return STEP_ENDS_STACK;
  walk->registers.valid = 0;
  registers_set(&walk->registers, REGISTER_PC, caller.pc);
  registers_set(&walk->registers, REGISTER_SP, caller.sp);
  if (caller.fp) registers_set(&walk->registers, REGISTER_FP, caller.fp);
  walk->is_return = true;
  walk->is_sp_too_low = has_link_register();
  return STEP_TAKEN;
}

void python_jit_add_file(struct python_jit *jit, const struct module_view *view) {
  jit->may_exist |= may_have_jit(view);
}

void python_jit_clear(struct python_jit *jit, struct module_context *context) {
  definitions_retire(&context->definitions, jit->location);
  *jit = (struct python_jit){0};
}
