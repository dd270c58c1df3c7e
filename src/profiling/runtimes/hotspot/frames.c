#include "src/profiling/runtimes/hotspot/frames.h"

#include "src/profiling/runtimes/hotspot/code_cache.h"
#include "src/profiling/runtimes/hotspot/methods.h"

struct frame {
  struct jvm *jvm;
  struct walk *walk;
  const struct site *site;
  uint64_t missed_address;  // Of the last read outside the copy, or zero.
};

static bool read_source(struct frame *frame, struct step_source source, uint64_t *value) {
  const struct registers *registers = &frame->walk->registers;
  if (!registers_have(registers, source.slot)) return false;
  *value = registers->values[source.slot] + source.offset;
  if (!source.is_on_stack || stack_read(&frame->walk->sample->stack, *value, value)) return true;
  frame->missed_address = *value;
  return false;
}

static bool is_valid_caller(const struct frame *frame, const struct choice *choice, uint64_t pc) {
  const struct site *callee = frame->site;
  if (!code_cache_contains(frame->jvm, pc)) {
    return callee->steps.may_have_native_caller && !choice->is_guess &&
           walk_is_in_file(frame->walk, pc - 1);
  }
  const struct site *caller = code_cache_find(frame->jvm, pc, !choice->step.is_jump);
  if (!caller && callee->steps.count == 1) return true;  // The next step says why the stack ends.
  if (!caller || (caller->is_invalid && !caller->has_parked_callers)) return false;
  return !choice->is_guess ||
         caller->call_target - callee->code_start < callee->code_end - callee->code_start;
}

static bool is_in_interpreter(const struct jvm *jvm, uint64_t pc) {
  const struct codelet *codelets = jvm->codelets.items;
  return pc >= codelets->start && pc < codelets[jvm->codelets.count - 1].end;
}

static bool find_caller(struct frame *frame, const struct choice *choice,
                        struct registers *caller) {
  struct step step = choice->step;
  const struct registers *registers = &frame->walk->registers;
  uint64_t pc, sp, fp;
  if (!read_source(frame, step.pc, &pc)) return false;
  pc &= cpu.code_address_mask;
  // On arm64, an interpreted caller's stack pointer lies past all its room for operands, and so may
  // lie past its callee too. The next step needs only its frame pointer.
  if (step.sp.slot == REGISTER_FP && is_in_interpreter(frame->jvm, pc))
    step.sp = step_register(REGISTER_FP, 16);
  if (!read_source(frame, step.sp, &sp) ||
      sp < registers->values[REGISTER_SP] + frame->walk->is_return)
    return false;
  *caller = (struct registers){0};
  registers_set(caller, REGISTER_PC, pc);
  registers_set(caller, REGISTER_SP, sp);
  if (read_source(frame, step.fp, &fp)) registers_set(caller, REGISTER_FP, fp);
  return is_valid_caller(frame, choice, pc);
}

static bool add_marker(struct frame *frame, const char *name) {
  return walk_add_frame(frame->walk,
                        source_function_marker(&frame->jvm->context->definitions, name));
}

static bool add_unread(struct frame *frame) { return add_marker(frame, "[unread Java frames]"); }

static bool add_method(struct frame *frame, struct java_method *method, uint64_t bytecode) {
  if (!method || !jvm_may_use(frame->jvm, &method->validity)) return add_unread(frame);
  uint32_t location = hash_map_get_id(&method->function.locations, bytecode);
  if (!location && frame->jvm->bytes <= MAX_JVM_BYTES) {
    location =
        source_function_locate(&method->function, &frame->jvm->context->definitions, bytecode,
                               java_method_line(method, (int64_t)bytecode), ROLE_INTERPRETED);
    method->bytes += BYTES_PER_RULE / 4;
    frame->jvm->bytes += BYTES_PER_RULE / 4;
  }
  return location ? walk_add_frame(frame->walk, location) : add_unread(frame);
}

static bool add_entered(struct frame *frame) {
  const struct registers *registers = &frame->walk->registers;
  int slot = interpreter_facts.method_slot;
  if (!registers_have(registers, slot)) return add_unread(frame);
  return add_method(frame, java_method_find(frame->jvm, registers->values[slot]), 0);
}

// A running method has its bytecode's address in a register, and saves that for a call. That it
// lies in the method also shows that this is an interpreter's frame.
static bool add_interpreted(struct frame *frame) {
  const struct walk *walk = frame->walk;
  const struct interpreter_facts *facts = &interpreter_facts;
  const uint64_t *values = walk->registers.values;
  uint64_t address, saved;
  if (!walk->is_return && values[REGISTER_FP] + facts->bytecode_offset < values[REGISTER_SP])
    return add_entered(frame);
  if (!read_source(frame, step_stack(REGISTER_FP, facts->method_offset), &address) ||
      !read_source(frame, step_stack(REGISTER_FP, facts->bytecode_offset), &saved))
    return add_unread(frame);
  struct java_method *method = java_method_find(frame->jvm, address);
  if (!method || !method->code_bytes) return add_method(frame, method, 0);
  uint64_t running = values[facts->bytecode_slot] - method->code;
  if (!walk->is_return && running < method->code_bytes) return add_method(frame, method, running);
  if (saved - method->code < method->code_bytes)
    return add_method(frame, method, saved - method->code);
  // Another may have taken its place, which the check shows.
  jvm_may_use(frame->jvm, &method->validity);
  return add_unread(frame);
}

static bool add_frames(struct frame *frame, enum step_frame shows) {
  if (shows == SHOWS_INTERPRETED) return add_interpreted(frame);
  if (shows == SHOWS_ENTERED) return add_entered(frame);
  if (shows == SHOWS_NOTHING) return true;
  frame->jvm->has_shown_inlined_code |= frame->site->has_inlined_code;
  if (frame->site->has_inlined_code && !add_marker(frame, "[inlined code]")) return false;
  for (uint32_t i = 0; i < frame->site->location_count; i++)
    if (!walk_add_frame(frame->walk, frame->site->locations[i])) return false;
  return true;
}

static const struct site *find_site(struct frame *frame) {
  const struct walk *walk = frame->walk;
  uint64_t pc = walk->registers.values[REGISTER_PC];
  const struct site *site = code_cache_find(frame->jvm, pc, walk->is_return);
  if (!site || !site->is_deoptimizer) return site;
  if (!read_source(frame, step_stack(REGISTER_SP, site->original_pc_offset), &pc) ||
      pc - site->code_start > site->code_end - site->code_start)
    return NULL;
  return code_cache_find(frame->jvm, pc, true);
}

bool java_frames_step(struct jvm *jvm, struct walk *walk) {
  struct frame frame = {jvm, .walk = walk};
  const struct site *site = frame.site = find_site(&frame);
  if (!site) {
    if (!add_unread(&frame)) return false;
    if (frame.missed_address) return walk_stop_outside_copy(walk, frame.missed_address);
    walk->result->end_marker =
        source_function_marker(&jvm->context->definitions, "[unwind failed: Java code gone]");
    return walk_stop(walk, STACK_CODE_GONE);
  }
  if (site->has_parked_callers) return walk_stop(walk, STACK_PARKED_CALLERS);
  if (site->is_invalid || (walk->is_sp_too_low && site->blob_address))
    return walk_stop(walk, STACK_BAD_UNWIND_DATA);
  struct registers caller;
  for (const struct choice *choice = site->steps.choices;
       choice < site->steps.choices + site->steps.count; choice++) {
    if (!find_caller(&frame, choice, &caller)) continue;
    if (!add_frames(&frame, choice->shows)) return false;
    walk->registers = caller;
    walk->is_return = !choice->step.is_jump;
    walk->is_sp_too_low = false;
    return true;
  }
  if (!(site->location_count ? add_frames(&frame, SHOWS_SITE) : add_unread(&frame))) return false;
  return frame.missed_address && site->steps.count == 1
             ? walk_stop_outside_copy(walk, frame.missed_address)
             : walk_stop(walk, STACK_NO_UNWIND_DATA);
}
