#include "src/profiling/unwind/runtime_code.h"

#include <fnmatch.h>

#include "src/base/text.h"
#include "src/profiling/unwind/cfi.h"

bool runtime_code_is_named_so(const char *path) {
  const char *name = text_last_path_part(path);
  return text_starts_with(name, "python") || text_starts_with(name, "libpython") ||
         !strcmp(name, HOTSPOT_FILE_NAME);
}

// A compiler moves the seldom used part of a function elsewhere. In a stripped file, that part
// shows only by starting with the function's whole frame already made.
static bool is_cold_part_of(struct module *module, uint64_t address, uint64_t function) {
  const struct fde_range *part = cfi_find_function(module, address);
  const struct fde_range *whole = cfi_find_function(module, function);
  if (!part || !whole) return false;
  struct rule first = cfi_rule(module, part->start);
  struct rule body = cfi_rule(module, whole->start + whole->size / 2);
  return first.kind == RULE_FROM_SP && body.kind == RULE_FROM_SP &&
         first.base_offset == body.base_offset && first.fp_words == body.fp_words;
}

static enum frame_role role_in_python(const struct module_view *view, uint64_t address,
                                      const char *name) {
  const struct python_build *python = &view->module->image->runtime.python;
  if (text_starts_with(name, "_PyEval_EvalFrameDefault") ||
      (!*name && python->minor < PYTHON_FIRST_WITH_ANCHORS &&
       is_cold_part_of(view->module, address, python->loop)))
    return ROLE_INTERPRETER_LOOP;
  bool is_own = !*name || text_starts_with(name + (*name == '_'), "Py") ||
                (view->mapping->file && runtime_code_is_named_so(view->mapping->file->path));
  return is_own ? ROLE_RUNTIME : ROLE_PLAIN;
}

enum frame_role runtime_code_role(const struct module_view *view, uint64_t address,
                                  const char *name) {
  switch (view->module->image->runtime.kind) {
    case RUNTIME_PYTHON:
      return role_in_python(view, address, name);
    case RUNTIME_HOTSPOT:
      return ROLE_RUNTIME;
    case RUNTIME_V8:
      // This one is the frame of an interpreted function that has no name of its own.
      if (text_starts_with(name, "Builtins_InterpreterEntryTrampoline")) return ROLE_PLAIN;
      // The namespaces v8 and node, with their lambdas and const methods.
      return fnmatch("@(Builtins_|_Z?(Z)N?(K)@(2v8|4node))*", name, FNM_EXTMATCH) ? ROLE_PLAIN
                                                                                  : ROLE_RUNTIME;
    default:
      return ROLE_PLAIN;
  }
}
