// Tells whether a call can return. After a call that cannot comes other code, often of another
// function.
#pragma once

#include "src/profiling/disassembly/decoder.h"

// The caller sets the decoder, and the rest are zeros.
struct callees {
  struct decoder *decoder;
  struct hash_map verdicts;  // By the address of a function, or of a slot that points at one.
  struct hash_map slots;     // From plt_stubs_read_slots.
  bool has_read_slots;
  uint32_t decoded;  // How many instructions, for a limit on the work.
};

void callees_deinit(struct callees *callees);

// For a call, or a jump that may leave its function. True also if that cannot be told.
bool callees_may_return(struct callees *callees, const struct instruction *call);
