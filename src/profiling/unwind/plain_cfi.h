// Reads the row for an address from CFI as compilers mostly write it. libdw first searches a tree
// of its own and allocates for every row, which was a quarter of the unwinder's time in a short
// recording. Whatever is not plain is left to libdw, and the tests compare the two.
#pragma once

#include "src/profiling/helper/image.h"

// The frame's base is a register plus an offset, and the return address is saved in the frame.
struct plain_row {
  uint64_t base_register;  // As DWARF numbers it.
  int64_t base_offset;
  int64_t return_offset;  // From the base.
  int64_t fp_offset;      // The same, or zero if the frame pointer is unchanged.
  bool has_saved_return;
};

// `fde` is one of the image's in .eh_frame. False if the row is not plain.
bool plain_cfi_find_row(const struct image *image, const struct fde_range *fde, uint64_t address,
                        struct plain_row *row);
