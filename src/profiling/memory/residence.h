// Measures a living process's memory in /proc. For the loop thread only.
#pragma once

#include "src/profiling/memory/region_map.h"
#include "src/profiling/process/proc_file.h"

// All zeros if it could not be read.
struct residence {
  uint64_t own_bytes;   // Anonymous or shared, also if swapped out.
  uint64_t file_bytes;  // Of mapped files.
  uint64_t threads;
};

struct residence residence_of_process(struct proc *proc, pid_t pid);

// One of the kernel's mappings, which may hold several pieces and other memory.
struct resident_area {
  struct heap_region range;
  uint64_t resident_bytes;
};

// Takes the next from the text of smaps, which it changes. `rest` becomes null at the end.
bool residence_parse_area(char **rest, struct resident_area *area);

// Gives each piece the bytes that are resident or swapped out. `changes` is the library's count. If
// that moves meanwhile, a piece may have just been unmapped, so none shrinks.
void residence_measure_regions(struct proc *proc, pid_t pid, struct region_map *map,
                               const _Atomic uint32_t *changes, uint32_t known_changes);
