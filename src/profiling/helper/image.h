// An image is all that unwinding and naming need of one ELF file and its debug files. The helper
// process writes it into a memory file, which the unwinder maps: nothing can truncate that, and
// only the pages that samples touch are ever read.
#pragma once

#include <elf.h>

#include "src/profiling/helper/protocol.h"
#include "src/profiling/symbols/symbol_table.h"
#include "src/profiling/unwind/runtime_data.h"

enum image_part {
  IMAGE_SYMBOLS,  // Functions, as struct symbol. This array and the next four are sorted.
  IMAGE_STUBS,    // PLT stubs, as struct symbol. They give names, and have no part in unwinding.
  IMAGE_EH_FDES,  // struct fde_range, as is the next.
  IMAGE_DEBUG_FDES,
  IMAGE_FRAME_SIZES,   // struct frame_size.
  IMAGE_DATA_SYMBOLS,  // Exported variables, each as a 64-bit address and a terminated name.
  IMAGE_NAMES,
  // The sections of the small ELF file with which an image begins, for libdw to read.
  IMAGE_EH_FRAME_HDR,  // libdw sees it only if it comes before the next.
  IMAGE_EH_FRAME,
  IMAGE_DEBUG_FRAME,
  IMAGE_SECTION_NAMES,
  IMAGE_PART_COUNT,
};

enum { IMAGE_MAX_SEGMENTS = 16, IMAGE_ALIGNMENT = 16 };

struct image_segment {
  uint64_t offset;
  uint64_t size;
  uint64_t address;
};

enum { IMAGE_SECTION_COUNT = 1 + IMAGE_PART_COUNT - IMAGE_EH_FRAME_HDR };

struct image {
  // Room for the headers of the small ELF file, which are shorter for 32-bit code.
  uint8_t elf_headers[sizeof(Elf64_Ehdr) + IMAGE_SECTION_COUNT * sizeof(Elf64_Shdr)];
  struct {
    uint64_t offset;
    uint64_t size;
  } parts[IMAGE_PART_COUNT];
  struct image_segment segments[IMAGE_MAX_SEGMENTS];
  struct build_id build_id;
  struct runtime_layout runtime;
  uint64_t eh_frame_address;
  uint64_t entry;             // Zero unless a process can start there.
  uint64_t expression_bytes;  // In its CFI.
  bool has_dwarf;             // Or a runtime's own table of functions, which has lines too.
  bool is_32_bit;             // Whether it is 32-bit code that we can unwind.
};

static inline const void *image_part(const struct image *image, enum image_part part) {
  return (const uint8_t *)image + image->parts[part].offset;
}

static inline const void *image_find(const struct image *image, enum image_part part,
                                     uint64_t address) {
  return ranges_find(image_part(image, part),
                     image->parts[part].size / sizeof(struct address_range), address);
}

// The FDE that covers an address of the file, or null.
static inline const struct fde_range *image_find_fde(const struct image *image, uint64_t address) {
  return image_find(image, IMAGE_EH_FDES, address) ?: image_find(image, IMAGE_DEBUG_FDES, address);
}

static inline struct image_segment image_largest_segment(const struct image *image) {
  struct image_segment largest = {0};
  for (size_t i = 0; i < IMAGE_MAX_SEGMENTS; i++) {
    if (image->segments[i].size > largest.size) largest = image->segments[i];
  }
  return largest;
}
