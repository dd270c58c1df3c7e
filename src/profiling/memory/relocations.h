// The kinds of dynamic relocation that matter to the library, and to a tperf that attaches it.
#pragma once

#include <elf.h>
#include <stdbool.h>

#if defined(__x86_64__)
#define RELOCATION(kind) R_X86_64_##kind
#define RELOCATION_OF_POINTER R_X86_64_64
#else
#define RELOCATION(kind) R_AARCH64_##kind
#define RELOCATION_OF_POINTER R_AARCH64_ABS64
#endif

// Whether the loader stores the address of a symbol there.
static inline bool relocation_holds_symbol(uint32_t type) {
  return type == RELOCATION(JUMP_SLOT) || type == RELOCATION(GLOB_DAT) ||
         type == RELOCATION_OF_POINTER;
}
