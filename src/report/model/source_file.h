// The lines of a source file that debug information or a runtime names.
#pragma once

#include "src/base/buffer.h"
#include "src/base/vector.h"

// What tells the file from another of its name. Each may be null or zero.
struct source_clues {
  const char *function;  // Which is in the file.
  uint32_t line;         // Which the file has.
  const char *binary;    // The path of the native code that was built from it.
  uint64_t ran_at_ns;    // A file that has changed since may differ from the one that ran.
};

struct source_file {
  struct source_clues clues;  // The caller may set these, and zeroes the rest.
  struct buffer path;         // Where it was found.
  struct buffer text;
  VECTOR(char *) lines;  // None if it was not found.
  uint64_t changed_at_ns;
  const char *doubt;  // Null, or why it may be another file than the one that ran, with a remedy.
};

// Tries each of the folders, which end with colons, with ever shorter ends of the path. Then tries
// the path itself: a relative one from the binary's folder and those above it, and from ours. Takes
// the first file of which there is no doubt, or else the first of the others.
bool source_file_open(struct source_file *file, const char *path, const char *folders);
// Logs a warning if there is a doubt.
void source_file_warn_of_doubt(const struct source_file *file);
void source_file_deinit(struct source_file *file);

// For a terminal, with spaces for tabs. Empty if there is no such line. The caller frees it.
char *source_file_line(const struct source_file *file, uint32_t number);
