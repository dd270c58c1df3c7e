// Tells which native functions are a language runtime's own.
#pragma once

#include "src/profiling/modules/module.h"

// Whether a file is named as those of CPython or HotSpot are. Others may have one linked in.
bool runtime_code_is_named_so(const char *path);

// For an address in the terms of a file that has an image. `name` is empty if it has none.
enum frame_role runtime_code_role(const struct module_view *view, uint64_t address,
                                  const char *name);
