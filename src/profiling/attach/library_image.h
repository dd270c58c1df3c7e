// The heap library's file, and the steps that put it into a process.
#pragma once

#include "src/base/error.h"
#include "src/profiling/attach/borrowed_thread.h"

// Addresses are the file's own.
struct library_image {
  struct buffer file;
  struct buffer memory;  // All its segments, each at its address, without the last zeros.
  uint64_t build;        // A hash of the file.
  uint64_t span;
  uint64_t code_start, code_end, code_offset;  // Whole pages.
  uint64_t entry;
  uint64_t attachment;
};

// Call deinit either way.
bool library_image_open(struct library_image *image, struct error *error);
void library_image_deinit(struct library_image *image);

// The base of a copy that an earlier profile has linked, or zero.
uint64_t library_image_find(const struct library_image *image, const struct process_view *process);

// Has the thread make a memory file. Returns our descriptor of it, or an error's negative number.
// The caller has the thread close `theirs`.
int library_image_make_file(struct borrowed_thread *thread, const char *name, int *theirs);

// Returns the base of a new copy, or an error's negative number.
int64_t library_image_map(const struct library_image *image, struct borrowed_thread *thread);
