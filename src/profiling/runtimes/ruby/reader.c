#include "src/profiling/runtimes/script/reader.h"
#include "src/base/text.h"
#include "src/profiling/runtimes/ruby/build.h"

// As Ruby 3.4 writes it: "block in Cart#total". A label is such words, and then the method's name.
static const char *make_name(const char *const *parts, int32_t style, struct buffer *name) {
  const char *label = parts[SCRIPT_LABEL], *method = parts[SCRIPT_NAME];
  size_t length = strlen(label), prefix_length = length - MIN(strlen(method), length);
  if (*label && (style == RUBY_PLAIN || strcmp(label + prefix_length, method) != 0)) return label;
  if (style == RUBY_PLAIN) return method;
  return buffer_format(name, "%.*s%s%c%s", (int)prefix_length, label, parts[SCRIPT_SCOPE],
                       style == RUBY_OF_SINGLETON ? '.' : '#', method);
}

static void note_unknown(struct runtime_findings *findings, const struct runtime_layout *layout) {
  struct script_build build = script_build_of(layout);
  char versions[32];
  runtime_findings_add_note(
      findings, "stacks of Ruby %u.%u have only native frames; we read those of %s", build.major,
      build.minor, ruby_build_known_versions(versions, sizeof versions));
}

static const struct script_language language = {
    "[unread Ruby frames]", RUBY_NATIVE_FILE, "[ruby jit]",
    ROLE_RUNTIME,           make_name,        .note_unknown = note_unknown};

static enum frame_role find_role(const struct code_site *site) {
  struct ruby_build build;
  memcpy(&build, site->image->runtime.words, sizeof build);
  if (!build.script.is_known) return ROLE_PLAIN;
  for (size_t i = 0; site->fde && i < RUBY_MAX_LOOPS; i++)
    if (build.loops[i] - site->fde->start < site->fde->size) return ROLE_INTERPRETER_LOOP;
  if (strstr(site->name, "vm_exec") && strstr(site->name, ".cold")) return ROLE_INTERPRETER_LOOP;
  bool is_own = !*site->name || text_starts_with(site->name, "rb_") ||
                text_starts_with(site->name, "ruby_") || text_starts_with(site->name, "vm_") ||
                script_reader_is_own_file(site, RUBY_FILE_GLOB);
  return is_own ? ROLE_RUNTIME : ROLE_PLAIN;
}

// All of YJIT's code runs in the one frame of its entry, and pushes only registers. On x86-64 that
// keeps a frame pointer only if asked to, so the first address of code on the stack is the return
// address.
static enum runtime_step step(struct runtime_reader *reader, struct walk *walk) {
  enum { MOST_WORDS = 32 };
  uint64_t sp = walk->registers.values[REGISTER_SP], fp = walk->registers.values[REGISTER_FP],
           word = 0;
  if (!script_reader_find_jit(reader, walk)) return STEP_NOT_OURS;
  if (cpu.return_slot != REGISTER_PC) {
    if (!stack_read(&walk->sample->stack, fp + 8, &word) ||
        !script_reader_is_return(reader, walk, word & cpu.code_address_mask))
      return STEP_NOT_OURS;
    walk->is_sp_too_low = true;
    return script_reader_step(
        &language, reader, walk,
        (struct rule){
            .return_offset = -8, .kind = RULE_FROM_FP, .base_offset = 16, .fp_words = -2});
  }
  for (uint64_t slot = sp;
       slot < sp + MOST_WORDS * 8ULL && stack_read(&walk->sample->stack, slot, &word); slot += 8) {
    if (!walk_is_in_file(walk, word)) continue;
    if (!script_reader_is_return(reader, walk, word)) break;
    struct rule rule = cpu_rule_after_pushing(slot - sp, false);
    if (fp == slot - 8) rule.fp_words = -2;
    return script_reader_step(&language, reader, walk, rule);
  }
  return STEP_NOT_OURS;
}

SCRIPT_READER(ruby)
