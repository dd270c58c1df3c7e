#include "src/profiling/runtimes/python/greenlets.h"

#include <fnmatch.h>

#include "src/base/text.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/symbols/demangle.h"

// The module uses these for nothing else.
static bool calls_python_object(const struct code_site *site) {
  struct code_window code;
  int64_t distance;
  if (!module_read_window(site->view, site->pc, &code) ||
      cpu_call_before(&code, &distance) != CALL_DIRECT)
    return false;
  const struct symbol *stub =
      image_find(site->image, IMAGE_STUBS, site->address + cpu.call_bytes + distance);
  const char *name = stub ? (const char *)image_part(site->image, IMAGE_NAMES) + stub->name : "";
  return !strcmp(name, "PyObject_Call" PLT_SUFFIX) ||
         !strcmp(name, "PyEval_CallObjectWithKeywords" PLT_SUFFIX);
}

// The first name is that from version 2 on, and the second that before. Where the function is
// inlined or the file is stripped, the call itself must tell.
bool python_is_greenlet_root(const struct code_site *site) {
  const struct mapped_file *file = site->view->mapping->file;
  const char *module = file ? text_last_path_part(file->path) : "";
  if (!site->is_return || fnmatch("greenlet.*so*", module + (*module == '_'), 0)) return false;
  return strstr(site->name, "inner_bootstrap") || text_starts_with(site->name, "g_initialstub") ||
         calls_python_object(site);
}
