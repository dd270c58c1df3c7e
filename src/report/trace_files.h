// When each of a side's traces was recorded, as its first and last packets say.
#pragma once

#include "src/report/trace_paths.h"

struct trace_file_times {
  const char *path;
  int copy;  // A descriptor of the contents of a pipe, which can be read only once. Otherwise -1.
  uint32_t run;        // From zero. The files of one rotation share it.
  uint64_t start_ns;   // On a clock that all the files share. Zero if unknown, as are the next.
  uint64_t real_ns;    // The same moment on the real-time clock.
  uint64_t boot_ns;    // And on the boot clock.
  uint64_t length_ns;  // At most.
};

// The earliest first.
typedef VECTOR(struct trace_file_times) trace_files;

// One file is looked into only if `needs_times`, which also finds the lengths.
bool trace_files_list(trace_files *files, const trace_paths *paths, bool needs_times,
                      struct error *error);
void trace_files_deinit(trace_files *files);

// Returns -1 on failure.
int trace_files_open(const struct trace_file_times *file, struct error *error);
