// Turns an address space, registers and stack bytes into a stack of locations. It reads nothing
// of the live process's memory: by the time it runs, that may hold other callers. An unwinder
// belongs to one thread, and several may exist.
#pragma once

#include "src/profiling/modules/kernel_names.h"
#include "src/profiling/modules/module_cache.h"
#include "src/profiling/unwind/general_step.h"
#include "src/profiling/unwind/runtime_reader.h"

// As many as fit in the default allowance for a copy, at 16 bytes each.
enum { MAX_USER_FRAMES = 64 * 1024 };

// What a walk needs of a sample.
struct stack_sample {
  const struct address_space *space;
  struct registers registers;
  struct stack_copy stack;
  bool is_copy_full;  // Whether it is as long as was asked for.
  bool is_32_bit;
};

// A frame's location gives its code, its name, and any file and line.
struct unwound_frame {
  uint32_t location;
  uint64_t stack_pointer;  // Zero in a chain that the kernel walked.
};

struct unwound {
  struct unwound_frame *frames;  // The innermost first, with room for MAX_USER_FRAMES.
  uint32_t depth;
  enum stack_end end;
  uint32_t end_marker;  // With STACK_CODE_GONE, the location that the runtime has for that.
};

struct unwinder {
  struct module_cache cache;
  struct kernel_names kernel;
  unw_addr_space_t libunwind;
  struct unwound_frame *frames;  // Room for the result of one walk.
  struct tail_rules *tail_rules;
  struct runtime_reader *readers;
  struct runtime_copy runtime_copy;  // Of the present sample, for the readers' steps.
  uint64_t runtime_address;  // In the last walk, that of a frame for a `note_sample`, or zero.
  bool notes_all_runtimes;   // Whether that is also set for a reader with no such operation.
};

bool unwinder_init(struct unwinder *unwinder);
void unwinder_deinit(struct unwinder *unwinder);

// False when out of memory.
bool unwinder_add_reader(struct unwinder *unwinder, uint32_t runtime,
                         const struct reader_operations *operations);

// Starts a series of samples, all taken before this call. What their locations mean is appended to
// `definitions`.
void unwinder_begin_batch(struct unwinder *unwinder, struct buffer *definitions,
                          const char *symbol_folders);
// Drops the caches, whose ids end with the next batch. `is_all` is as for a runtime's reader.
void unwinder_clear(struct unwinder *unwinder, bool is_all);

void unwinder_walk(struct unwinder *unwinder, const struct stack_sample *sample,
                   struct unwound *result);
void unwinder_walk_frame_pointers(struct unwinder *unwinder, const struct stack_sample *sample,
                                  struct unwound *result);
// Names a stack that somebody else has walked.
void unwinder_name_chain(struct unwinder *unwinder, const struct address_space *space,
                         const uint64_t *addresses, size_t count, struct unwound *result);
