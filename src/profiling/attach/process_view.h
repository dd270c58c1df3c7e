// A process's mappings and memory, as the attaching thread sees them.
#pragma once

#include <sys/types.h>

#include "src/base/buffer.h"
#include "src/base/vector.h"

struct mapped_area {
  uint64_t start, end, offset;
  bool is_readable, is_code;
  bool is_own_data;  // Whether it may be written, and no other process sees that.
  const char *path;
};

struct process_view {
  pid_t pid;
  int memory;  // Its file of that name. It reads as empty after an exec.
  struct buffer text;
  VECTOR(struct mapped_area) areas;
  uint64_t loader;       // The address of its r_debug, or zero.
  uint64_t return_code;  // As in signal_frame.h, or zero.
};

// False, with errno set, if the process has gone or is not ours to read. Call deinit either way.
bool process_view_open(struct process_view *view, pid_t pid);
bool process_view_read_areas(struct process_view *view);
void process_view_deinit(struct process_view *view);
#define AUTO_PROCESS_VIEW __attribute__((cleanup(process_view_deinit)))

// Each is null if there is none. The second finds code, by a part of its path.
const struct mapped_area *process_view_area_at(const struct process_view *view, uint64_t address);
const struct mapped_area *process_view_find_code(const struct process_view *view, const char *part);

bool process_view_read(const struct process_view *view, uint64_t address, void *out, size_t bytes);
uint64_t process_view_word(const struct process_view *view, uint64_t address);  // Or zero.
bool process_view_write(const struct process_view *view, uint64_t address, const void *data,
                        size_t bytes);

// The value of an entry of the dynamic section at that address, or zero.
uint64_t process_view_dynamic(const struct process_view *view, uint64_t section, int64_t tag);
