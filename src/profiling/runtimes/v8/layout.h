// Where one build of V8 keeps what we read. BPF programs and the heap library include this too.
#pragma once

#include "src/profiling/unwind/runtime_data.h"

// What all the versions that we read have in common. An offset in an object counts from its start.
enum {
  V8_TAG = 1,  // What a pointer to an object has added to the object's address.
  V8_MAP_TYPE = 12,
  V8_ARRAY_LENGTH = 8,
  V8_ARRAY_DATA = 16,
  V8_STRING_HASH = 8,  // Its length follows, in the same word.
  V8_SCRIPT_SOURCE = 8,
  V8_SCRIPT_NAME = 16,
  V8_SCRIPT_ID = 64,
  V8_DEBUG_INFO_SCRIPT = 24,
  V8_SHARED_DATA = 8,
  V8_STREAM_CODE = 8,
  V8_CODE_START = 40,
  // From a frame's pointer:
  V8_FRAME_CONTEXT = -8,    // Or twice the number of its type, if the frame is no function's.
  V8_FRAME_FUNCTION = -16,  // Or the instance, in a frame of WebAssembly.
  V8_FRAME_BYTECODES = -32,
  V8_FRAME_BYTECODE_OFFSET = -40,
// From the stack pointer, just after the frame has been left:
#if defined(__x86_64__) || defined(FOR_X86_64)
  V8_LEFT_FUNCTION = V8_FRAME_FUNCTION - 8,
#else
  V8_LEFT_FUNCTION = V8_FRAME_FUNCTION - 16,
#endif
};

struct v8_layout {
  __u64 bytecode_sizes;  // The address of V8's table of them, in the file. Zero if unknown.
  __u16 major, minor;
  __u16 is_known;  // Otherwise the rest may be missing.

  // Types of objects.
  __u16 script_type, debug_info_type, shared_type, scope_info_type, code_type, stream_type;
  __u16 bytecodes_type, interpreter_data_type, regexp_type;
  // Offsets in them.
  __u16 function_shared, shared_name, shared_script, shared_flags;
  __u16 code_data, code_positions, code_flags, code_size, stream_header_bytes;
  __u16 bytecodes_positions, bytecodes_data;
  // Indexes in a code's deoptimization data.
  __u16 literals_index, optimization_id_index, inlinings_index;
  __u16 baseline_kind, regexp_kind;
  __u16 wasm_frame_type;
  __u16 wasm_instance_link;  // The offset in a frame's instance that leads on to its module.
  __u16 bytecode_count, loop_bytecode;
};

_Static_assert(sizeof(struct v8_layout) <= RUNTIME_LAYOUT_BYTES, "a layout must hold V8's");

// The major versions with which formats changed.
enum {
  V8_FIRST_WITH_TRUSTED_INSTANCE = 12,  // Which a frame holds in place of the instance itself.
  V8_FIRST_WITH_SIGNATURE_HASH = 13,    // In a code of WebAssembly.
  V8_FIRST_WITH_FIXED_POSITIONS = 13,   // In a scope info, whose flags are then no small integer.
  V8_FIRST_WITH_WRAPPED_FUNCTION = 13,  // In deoptimization data.
  V8_FIRST_WITH_SLOT_COUNT = 13,        // At the start of a table of safepoints.
  V8_FIRST_WITH_REGEXP_DATA = 13,
  V8_FIRST_WITH_POSITION_FLAGS = 14,  // In a table of positions.
};

static inline int v8_is_object(__u64 word) {
  return word >= 0x10000 && (word & 0xffff000000000007) == V8_TAG;
}

// A small integer is the upper half of a word.
static inline __s32 v8_small_integer(__u64 word) { return (__s32)(word >> 32); }
