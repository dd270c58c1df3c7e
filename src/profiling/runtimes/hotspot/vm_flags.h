// HotSpot's flags that are on or off.
#pragma once

#include "src/profiling/runtimes/hotspot/vm_layout.h"

// It has the compilers record which method each instruction is from.
#define EXACT_RECORDS_FLAG "DebugNonSafepoints"

struct vm_flag {
  uint64_t address;  // Of its byte. Zero if it was not found.
  bool is_on;
  bool is_default;  // Whether neither the user nor the VM has given it a value.
};

struct vm_flag vm_flags_find(const struct vm_layout *layout, struct remote_memory *memory,
                             const char *name);
