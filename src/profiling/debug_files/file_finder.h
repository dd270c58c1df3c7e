// Opens a profiled process's files: only regular ones, never through a link that leads out of its
// root, and only the very file that it mapped. This may hang, so it runs in a helper process.
// Each function returns a descriptor or -1, and takes a root of -1 for our own.
#pragma once

#include <sys/stat.h>

#include "src/profiling/process/proc_text.h"

// Opens a regular file for reading.
int file_finder_open(int root, const char *path);

// The two steps of that: an O_PATH descriptor of whatever lies at the path, and from such a
// `place`, which it closes, a descriptor that reads.
int file_finder_locate(int root, const char *path, int flags);
int file_finder_reopen(int place, struct stat *status);

struct file_query {
  const struct space_owner *owner;
  struct mapping_report mapping;
  int root;             // The owner's root folder, if we hold it. Otherwise -1.
  int pin;              // The same for the file.
  bool is_behind_lock;  // Whether opening it through /proc/PID/map_files would hang.
};

int file_finder_open_mapped(const struct file_query *query, struct stat *status);
