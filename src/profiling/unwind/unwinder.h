// Turns an address space, registers and stack bytes into a stack of locations. It reads nothing
// of the live process's memory: by the time it runs, that may hold other callers. An unwinder
// belongs to one thread, and several may exist.
#pragma once

#include "src/profiling/unwind/general_step.h"
#include "src/profiling/unwind/kernel_names.h"
#include "src/profiling/unwind/module_cache.h"

// More than fit in the largest copy of a stack.
enum { MAX_USER_FRAMES = 8192 };

struct unwinder {
  struct module_cache cache;
  struct kernel_names kernel;
  unw_addr_space_t libunwind;
};

struct stack_sample {
  const struct address_space *space;
  struct registers registers;
  struct stack_copy stack;
  bool is_copy_full;  // Whether it is as long as was asked for.
};

// Locations, the innermost first.
struct unwound {
  uint32_t *locations;  // With room for MAX_USER_FRAMES.
  uint32_t depth;
  enum stack_end end;
};

bool unwinder_init(struct unwinder *unwinder);
void unwinder_deinit(struct unwinder *unwinder);

// Starts a series of samples, all taken before this call and none before `sampled_at_ns`, on the
// real-time clock. What their locations mean is appended to `definitions`.
void unwinder_begin_batch(struct unwinder *unwinder, struct buffer *definitions,
                          uint64_t sampled_at_ns, const char *symbol_folders);
// Drops every cache. The next batch's definitions forgets their ids.
void unwinder_clear(struct unwinder *unwinder);

void unwinder_walk(struct unwinder *unwinder, const struct stack_sample *sample,
                   struct unwound *result);
void unwinder_walk_frame_pointers(struct unwinder *unwinder, const struct stack_sample *sample,
                                  struct unwound *result);
// Names a stack that somebody else has walked.
void unwinder_name_chain(struct unwinder *unwinder, const struct address_space *space,
                         const uint64_t *addresses, size_t count, struct unwound *result);
