// The facts about an ELF file that a helper process passes on to a daemon.
#pragma once

#include <stdint.h>

enum { MAX_BUILD_ID_BYTES = 64 };

// The unused bytes are zeros, so two build ids can be compared whole.
struct build_id {
  uint32_t size;
  uint8_t bytes[MAX_BUILD_ID_BYTES];
};

// The code that one entry of a CFI section describes.
struct fde_range {
  uint64_t start;
  uint32_t size;
  uint32_t offset;  // Of the entry, in its section.
};
