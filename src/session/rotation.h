// The files of `tperf record --rotate`: their names, and which of them are removed.
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "src/base/vector.h"

struct rotated_file {
  uint64_t number;
  struct statx identity;
};

struct rotation {
  uint64_t keep;  // Zero for all.
  char *stem;
  uint64_t last_number;
  uint64_t file_count;
  VECTOR(struct rotated_file) kept;  // Oldest first.
};

// Numbers go on after the highest in the folder, so that no earlier recording is replaced. False
// when out of memory.
bool rotation_init(struct rotation *rotation, const char *output, uint64_t keep);
void rotation_deinit(struct rotation *rotation);

// The numbers of the files that are there now, in order. A failure leaves errno set.
typedef VECTOR(uint64_t) rotation_numbers;
bool rotation_list(const struct rotation *rotation, rotation_numbers *numbers);

// The caller frees the name, which is null when out of memory.
char *rotation_name(const struct rotation *rotation, uint64_t number);

// The name of the next file. The caller frees it. Null when out of memory.
char *rotation_next_name(struct rotation *rotation);

// Takes the file that has got that name, and removes the oldest if there are now too many.
void rotation_add(struct rotation *rotation, int fd);
