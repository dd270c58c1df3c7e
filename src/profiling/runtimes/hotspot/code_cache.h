// What is at an address of HotSpot's generated code: which frames it stands for, and how to step to
// their caller.
#pragma once

#include "src/profiling/runtimes/hotspot/steps.h"

// An address of code, as running or as returned to.
struct site {
  uint64_t blob_address;  // Zero in the interpreter.
  uint64_t blob_serial;
  uint64_t code_start, code_end;
  uint64_t call_target;     // Of the call before the address, if known.
  bool is_invalid;          // Whether no frame can stand there.
  bool has_parked_callers;  // Whether a virtual thread's further frames are in the Java heap.
  bool has_inlined_code;    // Whether its methods may have others inside them here.
  // A frame that is to be deoptimized returns here, and keeps its true address at this offset.
  bool is_deoptimizer;
  int32_t original_pc_offset;
  struct steps steps;
  uint32_t location_count;
  uint32_t *locations;  // The innermost first.
};

bool code_cache_contains(const struct jvm *jvm, uint64_t pc);

// Null if no code is there, or none that the present sample may use. It lasts until the next check.
const struct site *code_cache_find(struct jvm *jvm, uint64_t pc, bool is_return);

// Follows jvm_check. If that has failed, this drops the sites that the walk has added.
void code_cache_end_walk(struct jvm *jvm, bool is_confirmed);
void code_cache_clear(struct jvm *jvm);
