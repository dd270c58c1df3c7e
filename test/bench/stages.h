// The loop thread's stages, each timed alone. They return nanoseconds of CPU time for one sample.
#pragma once

#include "src/profiling/common/frame_table.h"
#include "src/tracing/trace_writer.h"
#include "test/bench/recorded.h"

// Merges simulated rings, parses their records, and copies the stacks out. Without stacks, what
// remains is the merge.
double stages_read_rings(const struct recorded *recorded, size_t ring_count, bool with_stacks);

// Each stack is its depth and then its frames, the outermost first.
struct stack_list {
  VECTOR(uint32_t) words;
  size_t count;
};

struct trace_writer stages_discarding_writer(void);

double stages_intern(const struct stack_list *stacks);
double stages_intern_and_encode(const struct stack_list *stacks, struct frame_table *frames);

// What protobuf-c takes to pack the same samples and stacks.
double stages_encode_with_library(const struct stack_list *stacks);
