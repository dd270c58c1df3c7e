// Names the function of WebAssembly that an address is in. Such code has no header. But its frame
// holds its instance, which leads to the module that owns all its pieces of code:
//
//   instance -> module object -> script           Its name.
//                             -> native module -> its bytes (wasm_names.h)
//                                              -> a tree of codes, and a list of the newest
//
// The collector may have moved the instance since the sample. Whatever it then leads to, a code
// counts only if it points back to its module and covers the address, and a module never uses an
// address twice.
#pragma once

#include "src/profiling/runtimes/v8/heap.h"

// A location that the heap keeps, or zero if the function is unknown.
uint32_t v8_wasm_locate(struct v8_heap *heap, uint64_t instance, uint64_t address);
void v8_wasm_clear(struct v8_heap *heap);
