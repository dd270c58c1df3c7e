#include <fnmatch.h>

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/profiling/jit/jit_code.h"
#include "src/profiling/runtimes/v8/v8.h"
#include "src/profiling/unwind/batch.h"
#include "src/profiling/unwind/derived_rules.h"

struct v8_reader {
  struct runtime_reader base;
  uint64_t checked_serial;  // Of the last process that was checked for names, in this batch.
};

static enum frame_role find_role(const struct code_site *site) {
  if (text_starts_with(site->name, V8_INTERPRETER_BUILTIN)) return ROLE_PLAIN;
  if (text_starts_with(site->name, "Builtins_JSEntry")) return ROLE_LANGUAGE_ENTRY;
  // The namespaces v8 and node, with their lambdas and const methods.
  return fnmatch("@(Builtins_|_Z?(Z)N?(K)@(2v8|4node))*", site->name, FNM_EXTMATCH) ? ROLE_PLAIN
                                                                                    : ROLE_RUNTIME;
}

// The builtin for baseline code makes the frame of its caller, which until then has none either.
static bool find_rule_without_cfi(const struct code_site *site, struct rule *rule) {
  const struct symbol *symbol = site->symbol;
  if (!text_starts_with(site->name, "Builtins_")) return false;
  *rule = site->is_return ? (struct rule){.kind = RULE_FRAME_POINTER}
                          : derived_rules_find_in_jit(site->view, symbol->start | UINT64_C(1) << 62,
                                                      symbol->start, symbol->size, site->address);
  if (rule->kind != RULE_FRAME_POINTER && strstr(site->name, "BaselineOutOfLinePrologue"))
    rule->kind = RULE_UNKNOWN_CALLER;
  return true;
}

static void begin_batch(struct runtime_reader *reader) {
  ((struct v8_reader *)reader)->checked_serial = 0;
}

static bool runs_javascript(const struct definition_writer *definitions,
                            const struct unwound *stack) {
  for (uint32_t i = 0; i < stack->depth; i++)
    if (definitions_role(definitions, stack->frames[i].location) == ROLE_LANGUAGE_ENTRY)
      return true;
  return false;
}

// V8 makes its map before it runs any JavaScript. A fork has none, and is soon to run an exec.
static void note_sample(struct runtime_reader *reader, const struct module_view *view,
                        const struct unwind_job *job, const struct unwound *stack) {
  struct v8_reader *v8 = (struct v8_reader *)reader;
  const struct space_owner *owner = &view->space->owner;
  if (job->time_ns < owner->started_at_ns + NS_PER_S / 2 || v8->checked_serial == owner->serial ||
      !runs_javascript(&view->context->definitions, stack))
    return;
  v8->checked_serial = owner->serial;
  if (jit_code_lacks_names(reader->cache, view->space)) {
    runtime_findings_add_note(reader->findings,
                              "JavaScript functions have no names, since Node writes no map of its "
                              "code; start it with NODE_OPTIONS=\"" NODE_NAMING_FLAGS
                              "\", or through `tperf record --`");
  }
}

const struct reader_operations v8_reader = {
    .bytes = sizeof(struct v8_reader),
    .find_role = find_role,
    .find_rule_without_cfi = find_rule_without_cfi,
    .begin_batch = begin_batch,
    .note_sample = note_sample,
};
