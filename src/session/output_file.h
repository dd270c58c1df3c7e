// A file that a subcommand writes. It has no name until it is published, and only then takes the
// place of an existing one. So a run that fails or is killed before then destroys nothing, and
// leaves nothing. "-" is the standard output.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "src/base/error.h"

struct output_file {
  const char *name;
  int fd;           // Must stay open until the file is published.
  char *path;       // With links followed.
  char *temporary;  // A hidden name beside it. Null once it is published, or if it is no regular
                    // file.

  // Some file systems cannot make a file with no name. There the file has the hidden one, and a
  // process waits to remove it in case we are killed. The closing of `exit_pipe` tells it so.
  bool has_temporary_name;
  pid_t remover;
  int exit_pipe;
};

// The umask applies to the mode. The file needs a deinit whether or not this succeeds.
bool output_file_open(struct output_file *file, const char *name, mode_t mode, struct error *error);
bool output_file_publish(struct output_file *file, struct error *error);
// Removes the file unless it was published.
void output_file_deinit(struct output_file *file);
#define AUTO_OUTPUT_FILE __attribute__((cleanup(output_file_deinit)))

// Explains a failure to write with this errno, and returns false.
bool output_file_fail(const struct output_file *file, int failure, struct error *error);

// For commands that print to stdout. These end the process with a message and EXIT_FAILURE: the
// first if it is closed, and the second if anything that was printed cannot be written.
void output_file_require_stdout(void);
void output_file_flush_stdout(void);
