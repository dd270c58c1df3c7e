// Whole reads and writes of files that the system provides or that we own. A profiled process's
// files go through src/profiling/helper instead. Failures leave errno set.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "src/base/buffer.h"

// Opens the path that the format gives, to be closed on exec. Returns -1 on failure.
PRINTF_LIKE(2) int file_open(int flags, const char *format, ...);

// Replaces the buffer's contents with at most `limit` bytes of the file whose path the format
// gives. A terminator follows them, outside `size`.
PRINTF_LIKE(3) bool file_read(struct buffer *contents, size_t limit, const char *format, ...);
bool file_read_fd(struct buffer *contents, size_t limit, int fd);

// Reads a file that holds one decimal number.
PRINTF_LIKE(2) bool file_read_number(int64_t *number, const char *format, ...);

bool file_write_all(int fd, const void *data, size_t size);

// Returns a new memory file with these contents, or -1. Its position is at the end.
int file_in_memory(const char *name, const void *data, size_t size);

// Opens /dev/null, or in a root that lacks it an empty memory file. Returns -1 on failure.
int file_open_null(void);

// Raises the limit on open descriptors as far as it goes.
void file_lift_descriptor_limit(void);
