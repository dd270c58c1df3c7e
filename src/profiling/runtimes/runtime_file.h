// An ELF file, as far as a runtime looks into it. The helper gives a file's own addresses. The heap
// library gives all the loaded files as one, with the addresses of the process and no sections.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "src/profiling/runtimes/list.h"

struct file_section {
  uint64_t address;
  uint64_t size;  // Zero if the file has no such section.
};

struct runtime_file {
  bool (*has_function)(const struct runtime_file *file, const char *name);
  // The address of a function or a variable, or zero. This is slower than has_function.
  uint64_t (*find_symbol)(const struct runtime_file *file, const char *name);
  struct file_section (*find_section)(const struct runtime_file *file, const char *name);
  // Null unless so many bytes are there. They last as long as the file is open.
  const void *(*read)(const struct runtime_file *file, uint64_t address, size_t bytes);
};
