// Locations for kernel addresses. There is one for each function and it has no address, since a
// trace must not reveal where the kernel lies. It belongs to its unwinder's thread.
#pragma once

#include "src/profiling/modules/module.h"
#include "src/profiling/symbols/kallsyms.h"

// All zeros is a fresh one.
struct kernel_names {
  uint32_t module;
  struct kallsyms table;
  uint64_t read_at_ns;
  struct range_map loaded;  // BPF programs and trampolines that the kernel has announced.
  struct hash_map by_address;
  struct hash_map by_name;  // Locations, by a hash of the name.
};

// Zero when out of memory.
uint32_t kernel_names_locate(struct kernel_names *names, struct module_context *context,
                             uint64_t address);

// Notes code that was loaded, or with no name unloaded.
void kernel_names_update(struct kernel_names *names, uint64_t start, uint64_t size,
                         const char *name);

void kernel_names_clear(struct kernel_names *names, struct module_context *context);
