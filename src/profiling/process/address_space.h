// The executable mappings of a process at one moment. A sample holds a reference to the space of
// its own moment, and a space that is shared is copied before it changes, so another thread may
// read it without a lock. Only the loop thread makes, changes, retains and releases these objects.
#pragma once

#include "src/profiling/helper/protocol.h"
#include "src/profiling/process/held_file.h"
#include "src/profiling/process/proc_text.h"

// A file as one call to mmap saw it.
struct mapped_file {
  uint64_t serial;  // Never used again.
  struct file_identity identity;
  uint64_t identity_hash;
  uint64_t mapped_at_ns;        // On the real-time clock, like a file's times.
  struct held_file *pin;        // Keeps the file reachable after its process has gone. May be null.
  bool was_pinned;              // Whether we have tried to set `pin`, which then never changes.
  _Atomic bool is_behind_lock;  // Whether that try stalled on the process's lock.
  struct held_file *_Atomic memory;  // For a runtime's file: the memory of its process, or null.
  _Atomic uint32_t memory_runtime;   // The id of that runtime, once we have tried to set `memory`.
  bool was_searched;                 // For a runtime. Only the loop thread may touch this.
  bool is_for_moved_code;            // The unwinder makes and frees such a one, with no references.
  uint32_t references;               // Only the loop thread may touch this.
  char path[];
};

enum mapping_kind { MAPPING_FILE, MAPPING_VDSO, MAPPING_ANONYMOUS };

struct mapping {
  uint64_t start;
  uint64_t end;
  uint64_t offset;
  enum mapping_kind kind;
  bool is_shared;            // For MAPPING_ANONYMOUS.
  struct mapped_file *file;  // For MAPPING_FILE.
};

// The forks that we saw lead to a process since its last exec. An ancestry never changes.
struct ancestry {
  uint32_t references;
  uint32_t count;
  struct ancestor items[];  // The parent first.
};

struct address_space {
  struct space_owner owner;
  struct ancestry *ancestry;    // May be null.
  uint32_t generated_mappings;  // How often memory of no lasting file was mapped as code.
  uint32_t covered_files;       // How many of those took the place of a file's code.
  // For the loop thread: whether to have the unwinder look at that code now, before any sample.
  bool has_new_code;
  uint32_t references;
  uint32_t count;
  uint32_t capacity;
  struct mapping mappings[];  // Sorted, and disjoint.
};

// Null when out of memory.
struct mapped_file *mapped_file_create(const struct mapping_report *report, uint64_t serial,
                                       uint64_t mapped_at_ns);
void mapped_file_release(struct mapped_file *file);

struct address_space *address_space_create(void);
static inline struct address_space *address_space_retain(struct address_space *space) {
  space->references++;
  return space;
}
void address_space_release(struct address_space *space);

// The next three functions may replace `*space` by a copy. They fail when out of memory, and for an
// unusually large space once all spaces together have passed this:
#define ADDRESS_SPACES_BUDGET_BYTES (256 * MIB)

// Replaces whatever the mapping overlaps.
bool address_space_map(struct address_space **space, const struct mapping_report *report,
                       uint64_t serial, uint64_t mapped_at_ns);
bool address_space_unmap(struct address_space **space, uint64_t start, uint64_t end);
// Takes a reference of its own to the root. An owner with another pid is the child of the present
// one, forked at its `started_at_ns`.
bool address_space_set_owner(struct address_space **space, const struct space_owner *owner);

bool address_space_has(const struct address_space *space, const struct mapping_report *report);
// The address of the vDSO, or zero.
uint64_t address_space_find_vdso(const struct address_space *space);
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
// The index of the first mapping that ends after the address.
uint32_t address_space_first_after(const struct address_space *space, uint64_t address);
