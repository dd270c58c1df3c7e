// The JavaScript functions of a heap, with their scripts. A function is known by its script and its
// number there, so it is the same one in every tier, and wherever the collector moves it.
#pragma once

#include "src/profiling/runtimes/v8/copied_frames.h"
#include "src/profiling/runtimes/v8/heap.h"

struct v8_function {
  uint64_t id;  // As in its identity.
  char *name;
  const struct v8_script *script;
  uint32_t start, end;  // In the source.
  bool has_positions;
  struct buffer positions;  // The table for its bytecodes.
  bool has_loops;
  VECTOR(int32_t) loops;  // The offsets in the source of those that have several lines.
  struct hash_map locations;
};

// The function that a sample had. Null if that is no longer what lies there.
struct v8_function *v8_function_find(struct v8_heap *heap, const struct v8_identity *identity);
// The function that a shared info holds now, or null.
struct v8_function *v8_function_find_now(struct v8_heap *heap, uint64_t shared);

// What the shared info of a sample's function runs now: bytecodes, baseline code, or something
// else. Zero if it has become another's.
uint64_t v8_function_read_data(struct v8_heap *heap, const struct v8_identity *identity);
// The bytecodes of such data.
uint64_t v8_function_find_bytecodes(struct v8_heap *heap, uint64_t data);

// Each gives a location, which the function keeps, or zero. An offset may also be one of the two in
// positions.h.
uint32_t v8_function_locate(struct v8_heap *heap, struct v8_function *function,
                            int32_t source_offset, enum frame_role role);
uint32_t v8_function_locate_bytecode(struct v8_heap *heap, struct v8_function *function,
                                     const struct v8_identity *identity, int32_t bytecode_offset,
                                     enum frame_role role);

// Whether the offset is that of the jump that closes a loop of several lines, or we cannot tell.
bool v8_function_may_close_loop(struct v8_heap *heap, struct v8_function *function, uint64_t shared,
                                int32_t source_offset);

// Follows v8_codes_clear.
void v8_functions_clear(struct v8_heap *heap);
