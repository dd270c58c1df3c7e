// libunwind alone, with its own cache and the linker's search tables, which it reads from a copy of
// the process's memory. It shares no code with our unwinder.
#pragma once

#include <libunwind.h>

#include "test/bench/recorded.h"

struct oracle_module {
  uint64_t start;
  uint64_t size;
  uint64_t bias;
  uint64_t table;  // The address of .eh_frame_hdr.
  uint8_t *bytes;
};

struct oracle {
  unw_addr_space_t space;
  VECTOR(struct oracle_module) modules;
  const struct stack_sample *sample;
};

void oracle_init(struct oracle *oracle, pid_t pid);
void oracle_deinit(struct oracle *oracle);

// Gives each frame's address in its file, the innermost first, and returns their number.
size_t oracle_walk(struct oracle *oracle, const struct stack_sample *sample,
                   uint64_t addresses[MAX_USER_FRAMES]);
