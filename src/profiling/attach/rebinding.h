// Points a process's references to the hooked functions at the library's wrappers.
#pragma once

#include "src/profiling/attach/process_view.h"
#include "src/profiling/memory/attach_protocol.h"

struct word_change {
  uint64_t address, old_value, new_value;
};

typedef VECTOR(struct word_change) word_changes;

// Finds what is still to be changed, while the process runs. False when out of memory.
bool rebinding_plan(const struct process_view *process, const struct heap_attachment *attachment,
                    word_changes *changes);

// The kernel need not write a word at once, so the threads that may read one must be held. False if
// it refuses.
bool rebinding_apply(const struct process_view *process, const word_changes *changes);

// For a thread that is held.
void rebinding_apply_to_registers(pid_t tid, const struct heap_attachment *attachment);
