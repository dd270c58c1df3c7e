// For a library that tperf has put into a running process. attach_protocol.h has the plan.
#pragma once

#include "src/profiling/memory/attach_protocol.h"

// Its `loader` is zero in a library that the loader has loaded.
extern struct heap_attachment attachment __attribute__((visibility("hidden")));

// The entry point. It may interrupt any code, so it takes no lock and allocates nothing. In a fork
// of a process that has the library, it only takes up the control page.
void attach_start(void);

// tperf will point each reference to the original at the wrapper. `symbol_value` may be null.
bool attached_add_hook(const void *original, const void *wrapper, const void *symbol_value,
                       uint64_t base);
