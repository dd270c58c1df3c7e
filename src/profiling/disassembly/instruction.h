// A machine instruction, reduced to what unwinding cares about: where control goes next, and what
// happens to the stack pointer, the frame pointer and the link register. All CPUs share this form.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum instruction_set { SET_X86_64, SET_I386, SET_ARM64 };

enum flow {
  FLOW_NEXT,
  FLOW_BRANCH,  // To the target, or to the next instruction.
  FLOW_JUMP,    // This flow and those after it may end a function.
  FLOW_CALL,
  FLOW_RETURN,
  FLOW_TRAP,
  FLOW_UNKNOWN,  // Not decoded, or perhaps no instruction at all.
};

enum target_kind {
  TARGET_COMPUTED,
  TARGET_DIRECT,
  TARGET_IN_SLOT,  // Read from a fixed address, such as an entry of the GOT.
};

// The two registers whose values in the caller we must find. x86 has only the first.
enum kept_register { KEPT_FP, KEPT_LINK, KEPT_COUNT };

enum register_use {
  USE_NONE,
  USE_STORE,           // To the stack pointer plus the offset.
  USE_LOAD,            // From there.
  USE_POINT_AT_STACK,  // The register becomes the stack pointer plus the offset.
  USE_OVERWRITE,
};

// The effects take place in the order of the fields.
struct instruction {
  uint64_t address;
  uint8_t size;
  bool is_padding;
  bool sets_sp_from_fp;  // To the frame pointer plus `sp_from_fp`.
  int32_t sp_from_fp;
  struct {
    enum register_use use;
    int32_t offset;
  } kept[KEPT_COUNT];
  int32_t sp_change;
  bool loses_sp;  // The stack pointer changes by an amount that only the running code knows.
  enum flow flow;
  enum target_kind target_kind;
  uint64_t target;
};
