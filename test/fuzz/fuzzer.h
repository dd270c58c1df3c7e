// What every fuzzer includes.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#include "src/base/buffer.h"
#include "src/base/cursor.h"
#include "src/profiling/helper/protocol.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv);

// Code that wants a helper process starts this program again, which must not go on to fuzz.
int LLVMFuzzerInitialize(int *argc, char ***argv) {  // NOLINT(misc-definitions-in-headers)
  if (*argc == 2 && !strcmp((*argv)[1], HELPER_ARGUMENT)) _exit(1);
  return 0;
}

// Follow it with a body, which gets a cursor called `in`.
#define FUZZ()                                                   \
  static void fuzz(struct cursor in);                            \
  int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { \
    fuzz(cursor_over(data, size));                               \
    return 0;                                                    \
  }                                                              \
  static void fuzz(struct cursor in)

// A copy with a terminator, and no byte to spare.
static inline char *fuzz_text(struct cursor in) {
  char *text = calloc(in.left + 1, 1);
  if (!text) abort();
  return memcpy(text, in.at, in.left);
}

// The next part of an input that has several, each after its 16-bit size.
static inline struct cursor fuzz_part(struct cursor *in) {
  size_t size = cursor_u16(in);
  size = in->failed ? 0 : MIN(size, in->left);
  const void *bytes = cursor_take(in, size);
  return cursor_over(bytes ?: "", size);
}
