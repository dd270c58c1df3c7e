// The HotSpot of one process: its layout, and all that we have read of its code and methods. It
// belongs to the unwinder's thread.
//
// We read these after the sample, when the VM may have freed them and put others in their place. So
// each comes with facts: words of memory that hold for as long as it is the same thing. A sample
// may use it only if the facts still hold after the sample, and if it was there by the sample's
// time. That is so unless the VM may have freed something between the sample and our first look.
#pragma once

#include "src/profiling/modules/module.h"
#include "src/profiling/runtimes/hotspot/vm_layout.h"

#define MAX_JVM_BYTES (64 * MIB)

struct fact {
  uint64_t address;
  uint64_t value;
  uint8_t bytes;
};

enum { MAX_FACTS = 9, MAX_CODE_HEAPS = 4 };

// The VM raises one of these, other than the first, before it frees anything.
enum {
  COUNT_COLLECTIONS,
  COUNT_FULL_COLLECTIONS,
  COUNT_SWEEPS,
  COUNT_MARKING_STEPS,  // Odd while the collector marks, and even after that.
  COUNT_UNLOADINGS,
  MAX_FREEING_COUNTS,
};

// Tells whether what we have read of a blob or a method is still true.
struct validity {
  uint64_t trusted_from_ns;  // Times are real times.
  uint64_t checked_at_ns;    // Zero before the first check.
  uint64_t checked_in_batch;
  bool is_gone;
  bool awaits_check;
  bool is_in_sample;  // Whether the sample itself depends on that check.
  uint8_t fact_count;
  struct fact facts[MAX_FACTS];
};

struct code_heap {
  uint64_t start, end, segment_map;
  uint32_t segment_shift;
};

struct codelet {
  uint64_t start, end;
  bool is_method_entry;
};

struct jvm {
  // The caller sets these:
  struct remote_memory memory;
  // Reads at most MAX_MEMORY_RANGES of 8 bytes or fewer, past the pages that `memory` keeps. False
  // if the process has ended.
  bool (*read_uncached)(struct jvm *jvm, const struct memory_range *ranges, size_t count,
                        uint8_t *out);
  struct module_context *context;
  struct vm_layout layout;
  struct fact freeing_counts[MAX_FREEING_COUNTS];

  bool is_started;
  uint32_t major_version;
  struct code_heap heaps[MAX_CODE_HEAPS];
  uint64_t call_stub_return;
  VECTOR(struct codelet) codelets;  // The pieces of the interpreter, in order.
  uint64_t looked_at_ns;
  uint64_t marking_began_by_ns, sweep_began_by_ns;
  uint64_t may_have_freed_at_ns;  // What a later sample uses was still there at our last look.
  VECTOR(struct validity *) unchecked;  // Used by the present walk.
  bool uses_only_checked;               // Whether that walk is the last attempt.
  bool has_shown_inlined_code;
  struct hash_map methods, blobs, sites;  // By address.
  VECTOR(uint64_t) new_sites;             // The keys of the sites added since the last check.
  uint64_t last_blob_serial;
  size_t bytes;  // Roughly the memory of the methods, blobs and sites.
};

// Reads where the VM's code is. False while it is still starting.
bool jvm_start(struct jvm *jvm);
// Follows java_methods_clear and code_cache_clear.
void jvm_deinit(struct jvm *jvm);

// Reads a field, and adds that it has this value to the facts.
uint64_t jvm_read_fact(struct jvm *jvm, struct validity *validity, uint64_t object,
                       struct vm_field field);

// Whether the present sample may use the object, as far as we know before the next check.
bool jvm_may_use(struct jvm *jvm, struct validity *validity);

// For an object through which more is read: has the next check cover it. False if it cannot.
bool jvm_schedule_check(struct jvm *jvm, struct validity *validity);

// Checks what was used since the last call. False if the sample should not have used some of it.
bool jvm_check(struct jvm *jvm);
