// What the unwinder asks of a language's runtime, whose folder in `runtimes` implements it. Each
// unwinder has one reader for each runtime, on its own thread.
#pragma once

#include "src/profiling/modules/module_cache.h"
#include "src/profiling/unwind/runtime_findings.h"

struct unwind_job;
struct unwound;
struct walk;

// A frame in a file, whose rule is not in the cache yet.
struct code_site {
  const struct module_view *view;
  const struct image *image;
  uint64_t pc;
  bool is_return;
  uint64_t address;  // In the file's terms, and for a return address inside the call.
  const struct fde_range *fde;
  const struct symbol *symbol;
  const char *name;         // The symbol's, or empty.
  uint64_t function_start;  // For code with no symbol. Zero if unknown.
};

enum runtime_step { STEP_NOT_OURS, STEP_TAKEN, STEP_ENDS_STACK };

// An implementation's own struct starts with this one. The rest of that starts as zeros.
struct runtime_reader {
  const struct reader_operations *operations;
  uint32_t runtime;
  struct module_cache *cache;
  struct runtime_findings *findings;  // Of the present batch.
  struct runtime_reader *next;
};

// Any operation may be null.
struct reader_operations {
  size_t bytes;  // Of the implementation's struct.

  // For each address. These are asked even if the user wants no frames of runtimes.
  // Whether a function in the runtime's file is its own machinery.
  enum frame_role (*find_role)(const struct code_site *site);
  // Whether a function, in any file, starts a stack of its own although its CFI gives it a caller.
  bool (*is_root)(const struct code_site *site);
  // Whether an address in the runtime's file is returned to although it follows no call.
  bool (*is_landing)(const struct image *image, uint64_t address);
  // False for code that is not the runtime's. In a JIT's code, `rule` starts as RULE_FRAME_POINTER.
  bool (*find_rule_without_cfi)(const struct code_site *site, struct rule *rule);
  bool (*find_rule_in_jit)(const struct named_range *function, uint64_t pc, struct rule *rule);

  // For each process that maps the runtime's file under its usual name, before any sample.
  void (*attach)(struct runtime_reader *reader, const struct module_view *view);
  void (*begin_batch)(struct runtime_reader *reader);

  // For each sample, in this order.
  // At generated code: adds the frames that are there, and moves the registers to their caller or
  // sets the walk's `end`.
  enum runtime_step (*step)(struct runtime_reader *reader, struct walk *walk);
  // The same at an address in no known mapping, since a heap profile learns of such code late.
  enum runtime_step (*step_unmapped)(struct runtime_reader *reader, struct walk *walk);
  // At a row of frame sizes whose kind is the runtime's own. It works as walk_step does.
  bool (*step_by_table)(struct walk *walk);
  // Adds the frames of the one that the frame pointer leads to, and moves no register. That is the
  // present frame for RULE_INTERPRETER_FRAME, and else a caller whose address is unknown.
  enum runtime_step (*add_at_frame_pointer)(struct runtime_reader *reader, struct walk *walk,
                                            bool is_interpreter);
  // False if what named the frames has changed since, so that the walk must be made again.
  bool (*confirm)(struct runtime_reader *reader);
  // For a stack that has a frame in the runtime's file, which the view shows.
  void (*note_sample)(struct runtime_reader *reader, const struct module_view *view,
                      const struct unwind_job *job, const struct unwound *stack);
  // Adds the frames that are not on the machine's stack. The job's copy is the runtime's, or empty.
  void (*weave)(struct runtime_reader *reader, const struct unwind_job *job,
                struct unwound *result);

  // For a task whose record has a runtime's copy: sets its frames.
  void (*name_task)(struct runtime_reader *reader, const struct address_space *space,
                    struct runtime_copy copy, struct unwound *result);

  // Drops caches. With `is_all`, frees even what only a later sample could describe again.
  void (*clear)(struct runtime_reader *reader, bool is_all);
};

// Goes through the readers of a list that have an operation.
#define READERS_WITH(reader, first, operation)                                          \
  for (struct runtime_reader * (reader) = (first); (reader); (reader) = (reader)->next) \
    if ((reader)->operations->operation)

// Null if the runtime has no reader.
static inline struct runtime_reader *runtime_reader_find(struct runtime_reader *first,
                                                         uint64_t runtime) {
  while (first && first->runtime != runtime) first = first->next;
  return first;
}

static inline bool runtime_reader_is_landing(struct runtime_reader *first,
                                             const struct image *image, uint64_t address) {
  const struct runtime_reader *reader = runtime_reader_find(first, image->runtime.runtime);
  return reader && reader->operations->is_landing && reader->operations->is_landing(image, address);
}
