// Finds the module behind a mapping, loads it if need be, and keeps modules under a memory
// budget. A module is keyed by what stat() says of the opened file. A build id would not do: a
// stripped copy, or a stranger's file, can carry the same one.
#pragma once

#include "src/profiling/modules/module.h"

#define MODULE_BUDGET_BYTES (256 * MIB)

// All zeros, but for the budget, is an empty cache.
struct module_cache {
  struct module_context context;
  size_t budget_bytes;
  struct hash_map modules;
  struct hash_map bindings;  // From the kernel's identity of a file to its module.
  struct back_off missing;   // Files that were not found, by serial.
  struct hash_map reported;  // The paths that have had their line in the log.
  uint64_t swept_at_ns;
  bool has_grown;
};

// Null only when out of memory. The module lasts until the next sweep.
struct module *module_cache_find(struct module_cache *cache, const struct address_space *space,
                                 const struct mapping *mapping);

// The same for the module of a process's generated code.
struct module *module_cache_find_generated(struct module_cache *cache,
                                           const struct space_owner *owner);

// The importer tells mappings of one path apart by their build ids, so each process gets one.
struct build_id module_cache_generated_build_id(const struct space_owner *owner);

// Evicts what has long been idle, and then the least recently used until the budget holds.
void module_cache_sweep(struct module_cache *cache);
// Evicts every module, and ends the helper process.
void module_cache_clear(struct module_cache *cache);
size_t module_cache_memory_bytes(const struct module_cache *cache);
