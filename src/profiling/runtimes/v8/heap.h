// The V8 of one process, as we read it after a sample: its objects, and what we keep of them. It
// belongs to the unwinder's thread.
//
// By then the collector may have moved or freed any object. So each read checks the type of what it
// finds, and a mismatch sets `memory.failed`, like a read that fails.
#pragma once

#include "src/profiling/runtimes/remote_memory.h"
#include "src/profiling/runtimes/v8/layout.h"
#include "src/profiling/unwind/runtime_reader.h"

#define V8_MAX_HEAP_BYTES (64 * MIB)  // Of what we keep of one process.

struct v8_heap {
  // The caller sets these:
  struct remote_memory memory;
  // Reads at most MAX_MEMORY_RANGES, past the pages that `memory` keeps. What cannot be read is
  // zeros, and sets `memory.failed`. False if the process has ended.
  bool (*read_uncached)(struct v8_heap *heap, const struct memory_range *ranges, size_t count,
                        uint8_t *out);
  struct v8_layout layout;  // With the process's addresses.
  struct runtime_reader *reader;
  const struct address_space *space;  // Of the present sample.

  struct hash_map scripts, functions;  // functions.c
  VECTOR(struct v8_code *) codes;      // code.c: in the order of addresses, with no overlap.
  struct hash_map pages_without_code;
  struct hash_map wasm_modules;  // wasm.c
  size_t bytes;                  // Roughly the memory of all these.
};

static inline struct module_context *v8_heap_context(const struct v8_heap *heap) {
  return &heap->reader->cache->context;
}

uint64_t v8_heap_field(struct v8_heap *heap, uint64_t object, uint64_t offset);
uint16_t v8_heap_type(struct v8_heap *heap, uint64_t object);
// Returns the object.
uint64_t v8_heap_expect(struct v8_heap *heap, uint64_t object, uint16_t type);

// For any kind of array of words. A weak reference is returned as a strong one.
uint64_t v8_heap_item(struct v8_heap *heap, uint64_t array, uint64_t index);
// Appends the contents of an array of bytes, which start at the offset.
void v8_heap_read_bytes(struct v8_heap *heap, uint64_t array, size_t offset, struct buffer *out);

// Fills the buffer with a string's units, and returns whether they have two bytes each. Anything
// that is no string reads as an empty one.
bool v8_heap_read_string(struct v8_heap *heap, uint64_t string, size_t max_units,
                         struct buffer *units);
// The start of a string as UTF-8, which the caller frees. Null when out of memory.
char *v8_heap_read_name(struct v8_heap *heap, uint64_t string);
