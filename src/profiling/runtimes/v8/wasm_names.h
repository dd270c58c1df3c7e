// The names of a WebAssembly module's functions, from the module's own bytes.
#pragma once

#include "src/base/hash_map.h"
#include "src/profiling/runtimes/remote_memory.h"

// All zeros has no names.
struct wasm_names {
  struct buffer texts;      // Each is terminated.
  struct hash_map offsets;  // Into those, plus one, by a function's index.
};

// Takes them from the section "name", or else from the exports. What is damaged gives no names.
// False if the memory cannot be read, or we are out of ours.
bool wasm_names_read(struct wasm_names *names, struct remote_memory *memory, uint64_t address,
                     uint64_t bytes);
void wasm_names_deinit(struct wasm_names *names);

// Null if the function has none.
const char *wasm_names_find(const struct wasm_names *names, uint32_t index);
