// Perfetto's StackSample packets, in which profilers other than linux.perf write. All zeros is the
// state of a fresh sequence.
#pragma once

#include "src/report/read/iid_table.h"
#include "src/report/read/packet_reader.h"

enum stack_sample_table { CONTEXT_TASK, CONTEXT_EXECUTION, CONTEXT_COUNTER, CONTEXT_COUNT };

// Each message is kept as it came.
struct stack_samples {
  struct interner messages;
  struct iid_table tables[CONTEXT_COUNT];
  uint32_t defaults;
};

void stack_samples_deinit(struct stack_samples *samples);  // Leaves a fresh state.

// These take a StackSampleDefaults and an InternedData.
void stack_samples_read_defaults(struct stack_samples *samples, struct profile *profile,
                                 struct cursor defaults);
void stack_samples_define(struct stack_samples *samples, struct profile *profile,
                          struct cursor data);

struct stack_sample {
  struct cursor bytes;
  const struct iid_table *stacks;  // Of its sequence.
  uint32_t sequence_id;
  uint32_t clock;
  uint64_t timestamp;
};

void stack_samples_read(const struct stack_samples *samples, struct packet_reader *reader,
                        struct stack_sample sample);
