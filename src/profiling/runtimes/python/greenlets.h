// Greenlets, on which gevent builds, take turns on their thread's own stack. Each begins wherever
// it was first switched to, and what lies above that place belongs to others, or to nobody any
// more.
#pragma once

#include "src/profiling/unwind/runtime_reader.h"

// Whether this is the call that runs a greenlet's function.
bool python_is_greenlet_root(const struct code_site *site);
