// Finds where the running kernel keeps the fields of a task, in its own description of its types.
//
// libbpf can do that too, but first makes two copies of all 6 MB of the description, which takes
// longer than the verifier. This maps the file, or before Linux 6.16 reads only its start, where
// those kernels have a task's types.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// `file` is in BTF. Each path starts in `struct task_struct`, as "thread.fsbase" does, and its
// offset counts from the last struct that it enters by a pointer. False, with errno, if one is not
// found.
bool kernel_types_find_offsets(const char *file, const char *const *paths, size_t count,
                               uint32_t *offsets);
