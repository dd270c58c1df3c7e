// The lines of a source file that debug information or a runtime names.
#pragma once

#include "src/base/buffer.h"
#include "src/base/vector.h"

struct source_file {
  struct buffer path;  // Where it was found.
  struct buffer text;
  VECTOR(char *) lines;  // None if it was not found.
  uint64_t changed_at_ns;
};

// It tries each of the folders, which end with colons, with ever shorter ends of the path. Then it
// tries the path itself. The file must be all zeros before.
bool source_file_open(struct source_file *file, const char *path, const char *folders);
void source_file_deinit(struct source_file *file);

// For a terminal, with spaces for tabs. The caller frees it. It is empty if there is no such line.
char *source_file_line(const struct source_file *file, uint32_t number);
