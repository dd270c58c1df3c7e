#include "src/profiling/runtimes/script/reader.h"
#include "src/base/text.h"
#include "src/profiling/runtimes/php/build.h"
#include "src/profiling/unwind/cfi.h"

// Before 8.4 all closures have one name, so each gets its place. The name of a class that has none
// goes on after a zero byte, and so ends here.
static const char *make_name(const char *const *parts, int32_t first_line, struct buffer *name) {
  const char *function = parts[SCRIPT_NAME], *class = parts[SCRIPT_SCOPE],
             *closure = strstr(function, "{closure");
  if (!*function) return "{main}";
  if (closure && closure[strlen("{closure")] == ':') return closure;
  if (closure)
    return buffer_format(name, "{closure:%s:%d}", text_last_path_part(parts[SCRIPT_FILE]),
                         first_line);
  return *class ? buffer_format(name, "%s::%s", class, function) : function;
}

static struct php_build build_of(const struct runtime_layout *layout) {
  struct php_build build;
  memcpy(&build, layout->words, sizeof build);
  return build;
}

static void note_unknown(struct runtime_findings *findings, const struct runtime_layout *layout) {
  struct php_build build = build_of(layout);
  char versions[32];
  runtime_findings_add_note(findings,
                            "stacks of this %sPHP %u.%u have only native frames; we read those of "
                            "%s, unless they are thread-safe or for debugging",
                            build.is_thread_safe ? "thread-safe " : "", build.script.major,
                            build.script.minor,
                            php_build_known_versions(versions, sizeof versions));
}

// The loop makes its frame once, so its rule in the middle is that of all its handlers.
static struct rule find_jit_rule(const struct module_view *view) {
  const struct fde_range *loop =
      image_find_fde(view->module->image, build_of(&view->module->image->runtime).loop);
  return loop ? cfi_rule(view->module, loop->start + loop->size / 2) : (struct rule){0};
}

static const struct script_language language = {
    "[unread PHP frames]", PHP_NATIVE_FILE, "[php jit]", ROLE_INTERPRETER_LOOP, make_name,
    note_unknown,          find_jit_rule};

static enum frame_role find_role(const struct code_site *site) {
  struct php_build build = build_of(&site->image->runtime);
  const char *name = site->name;
  if (!build.script.is_known) return ROLE_PLAIN;
  if ((site->fde && site->fde->start == build.loop) || text_starts_with(name, "execute_ex.cold"))
    return ROLE_INTERPRETER_LOOP;
  bool is_own = !*name || !strncasecmp(name + (*name == '_'), "zend_", strlen("zend_")) ||
                text_starts_with(name, "php_") || text_starts_with(name, "zi") ||
                script_reader_is_own_file(site, PHP_FILE_GLOB);
  return is_own ? ROLE_RUNTIME : ROLE_PLAIN;
}

// The list has the bytes that the code may have pushed beyond the loop's frame.
static enum runtime_step step_past(struct runtime_reader *reader, struct walk *walk,
                                   const struct script_process *process,
                                   const uint16_t *pushed_bytes, size_t count) {
  bool is_from_sp = process->jit_rule.kind == RULE_FROM_SP;
  for (size_t i = 0; i < (is_from_sp ? count : 1); i++) {
    struct rule rule = process->jit_rule;
    rule.base_offset += is_from_sp * pushed_bytes[i];
    uint64_t word,
        base = walk->registers.values[is_from_sp ? REGISTER_SP : REGISTER_FP] + rule.base_offset;
    if (stack_read(&walk->sample->stack, base + rule.return_offset, &word) &&
        script_reader_is_return(reader, walk, word & cpu.code_address_mask))
      return script_reader_step(&language, reader, walk, rule);
  }
  return STEP_NOT_OURS;
}

// The JIT's code lies in opcache's shared memory, unlike PCRE's, and starts with its stubs. The one
// that leaves a trace makes room for all registers. An old return address in that room leads to no
// root, so only the walk that follows a failed one need look above the room.
static enum runtime_step step(struct runtime_reader *reader, struct walk *walk) {
  enum { STUB_BYTES = 16 * KIB };
  static const uint16_t few_words[] = {0, 8, 16, 24, 32, 40};
  static const uint16_t all_registers[] = {256, 272,
                                           512};       // x86-64 before and from 8.4, and arm64.
  const struct mapping *mapping = walk->view.mapping;  // A heap profile may not know it yet.
  const struct script_process *process = script_reader_find_jit(reader, walk);
  if (!process || (mapping && !mapping->is_shared) ||
      (process->jit_rule.kind != RULE_FROM_SP && process->jit_rule.kind != RULE_FROM_FP))
    return STEP_NOT_OURS;
  bool may_leave_trace = walk->checks_calls && mapping &&
                         walk->registers.values[REGISTER_PC] - mapping->start < STUB_BYTES;
  return (may_leave_trace ? step_past(reader, walk, process, all_registers, COUNT_OF(all_registers))
                          : STEP_NOT_OURS)
             ?: step_past(reader, walk, process, few_words, COUNT_OF(few_words));
}

SCRIPT_READER(php)
