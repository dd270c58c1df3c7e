// A file that a subcommand writes. It takes the place of an existing one only when it is published,
// so a run that fails before then destroys nothing. "-" is the standard output.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "src/base/error.h"

struct output_file {
  const char *name;
  int fd;
  char *path;       // With links followed.
  char *temporary;  // Null once it is published, and for what is no regular file.
};

// The umask applies to the mode. It needs a deinit whether or not this succeeds.
bool output_file_open(struct output_file *file, const char *name, mode_t mode, struct error *error);
bool output_file_publish(struct output_file *file, struct error *error);
// Removes the file unless it was published.
void output_file_deinit(struct output_file *file);
#define AUTO_OUTPUT_FILE __attribute__((cleanup(output_file_deinit)))

// Explains a failure to write with this errno, and returns false.
bool output_file_fail(const struct output_file *file, int failure, struct error *error);
