// What the unwinder knows of one process's code that is not mapped from an ELF file. Only this
// folder looks inside.
#pragma once

#include "src/profiling/jit/jit_history.h"
#include "src/profiling/modules/module.h"

// The code of files that a process has copied to other memory. See moved_code.h.
struct moved_code {
  VECTOR(struct mapping) pieces;  // Sorted. Their files are our own, not the loop thread's.
  size_t bytes;
  uint32_t covered_files;  // The address space's count, at the last check.
  uint64_t first_checked_at_ns;
  uint64_t no_check_before_ns;  // No check comes before this, whatever the process maps.
  uint64_t due_at_ns;
};

// What a process's jitdump has said.
struct jit_dump_code {
  struct jit_history history;
  uint64_t read_in_batch;
  uint64_t known_until_ns;  // The history lacks nothing from before this real time.
  bool is_bad;
};

struct jit_code {
  struct jit_history history;
  struct module_context *context;
  struct module *module;
  // How far its map has been read:
  uint64_t read_in_batch;
  uint64_t read_at_ns;  // The history lacks no line that was written before this real time.
  struct jit_map_look last_look;
  uint8_t last_read[64];  // To notice a map that was written afresh.
  bool is_current;        // Whether the last attempt to read it worked.
  bool was_reported;
  // Frames that the map does not name yet are in a second module, for the look-up at the stop.
  uint32_t pending_id;
  struct hash_map pending_locations;
  // The ancestors from before we watched, beyond those that the address space lists.
  VECTOR(struct ancestor) early_ancestors;
  bool has_sought_ancestors;
  struct moved_code moved;
  struct jit_dump_code dump;
};
