// The bytes of a file that a report reads, which may be gzipped or a pipe.
#pragma once

#include <zlib.h>

#include "src/base/buffer.h"
#include "src/base/error.h"

struct input_file {
  const char *name;  // For messages.
  gzFile file;
  struct buffer pending;  // What has been read. Its user removes what it is done with.
  bool has_ended;
  int failure;      // An errno.
  bool is_cut_off;  // Whether the compressed data ends early or is damaged.
};

// "-" is the standard input. Returns -1 on failure.
int input_file_open(const char *path, struct error *error);
const char *input_file_name(const char *path);

// Takes over the descriptor, which is -1 if opening has failed, and reads the first block. The file
// needs a deinit whether or not this succeeds.
bool input_file_start(struct input_file *input, int fd, const char *path, struct error *error);
// Appends another block. False at the end.
bool input_file_read_more(struct input_file *input);
// Whether all reading so far has worked.
bool input_file_check(const struct input_file *input, struct error *error);
void input_file_deinit(struct input_file *input);
#define AUTO_INPUT_FILE __attribute__((cleanup(input_file_deinit)))
