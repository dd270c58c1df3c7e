// Follows running code to where it leaves, to learn how much it has on the stack. HotSpot describes
// a frame only at safepoints, and between them its barriers, checks and stubs push what they like.
#pragma once

#include "src/profiling/runtimes/hotspot/steps.h"

enum exit_kind { EXIT_NOT_FOUND, EXIT_BY_RETURN, EXIT_BY_JUMP, EXIT_BY_INDIRECT_JUMP };

struct way_out {
  enum exit_kind kind;
  // At the exit, in terms of the present registers and stack:
  struct step_source sp, fp;
  bool has_called;      // If so, a call that never returns may have led into other code.
  bool ends_with_pop;   // Whether the stack pointer last moved by a pop, and not of the frame
                        // pointer.
  int32_t most_popped;  // How far the stack pointer rises on any way that was tried.
  uint64_t resumes_at;  // The target of the first jump to before the start, or zero.
};

struct way_out way_out_find(const struct step_code *code, uint64_t pc);
