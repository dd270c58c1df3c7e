// Another process's memory, read a page at a time and kept until it is forgotten. A read that fails
// gives zeros and sets `failed`, so a reader checks once at its end.
#pragma once

#include "src/base/buffer.h"
#include "src/base/hash_map.h"

enum { REMOTE_PAGE_BYTES = 4096 };

// The caller sets the first, and zeroes the rest.
struct remote_memory {
  bool (*fetch)(struct remote_memory *memory, uint64_t address, uint8_t *page);
  struct hash_map pages;
  bool failed;
};

// Later reads see the memory as it is then.
void remote_memory_forget(struct remote_memory *memory);

bool remote_memory_read(struct remote_memory *memory, uint64_t address, void *out, size_t bytes);

// A number of up to 8 bytes.
static inline uint64_t remote_memory_number(struct remote_memory *memory, uint64_t address,
                                            size_t bytes) {
  uint64_t number = 0;
  remote_memory_read(memory, address, &number, MIN(bytes, sizeof number));
  return number;
}

// A terminated string, cut to fit.
void remote_memory_string(struct remote_memory *memory, uint64_t address, char *out, size_t bytes);
