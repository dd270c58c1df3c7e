// What one sequence of a trace has interned, as ids of a profile, and what its samples count.
// All zeros is a fresh one.
#pragma once

#include "src/report/read/heap_dumps.h"
#include "src/report/read/stack_samples.h"

enum sequence_table {
  TABLE_NAMES,
  TABLE_PATHS,
  TABLE_SOURCES,
  TABLE_BUILD_IDS,
  TABLE_MAPPINGS,
  TABLE_FRAMES,
  TABLE_STACKS,
  TABLE_COUNT
};

// A definition lasts until its sequence is reset, or only until the end of its heap dump.
enum sequence_scope { SCOPE_SEQUENCE, SCOPE_DUMP, SCOPE_COUNT };

struct sequence {
  bool has_state;  // From a reset until a loss.
  struct iid_table tables[SCOPE_COUNT][TABLE_COUNT];
  uint32_t clock;

  bool has_defaults;       // Whether its events have been described.
  uint32_t event;          // Zero if it has none of the events that are wanted.
  uint32_t counter_index;  // Zero for the timebase, and otherwise which follower.
  uint64_t usual_weight;   // Zero if it varies.
  bool may_be_late;        // Whether a long weight may come from a late timer.
  bool is_wall;            // Whether its followers are those of time_counters.h.
  bool counts_from_zero;   // Whether the sequence is whole so far.
  struct hash_map counts;  // The last running totals, by CPU.
  uint32_t fields;         // Those of a tracepoint, which belong to the next sample.
  struct heap_dumps heap;
  struct stack_samples stack_samples;
};

void sequence_deinit(struct sequence *sequence);

// Reads the definitions in an InternedData, or for a dump those in a HeapPacket.
void sequence_define(struct sequence *sequence, enum sequence_scope scope, struct profile *profile,
                     struct cursor data);
void sequence_forget(struct sequence *sequence, enum sequence_scope scope);

// Returns the id of a string of the profile, or zero for a file that has no build id.
uint32_t sequence_read_build_id(struct profile *profile, struct cursor bytes);

// Reads a PacketDefaults. With no wanted event, the timebase is taken.
void sequence_read_defaults(struct sequence *sequence, struct profile *profile,
                            struct cursor defaults, const char *wanted_event);

// `defaults` is null for a sequence that describes no events. The trace processor takes its samples
// for the CPU clock's.
void sequence_choose_event(struct sequence *sequence, struct profile *profile,
                           const Pb__PerfSampleDefaults *defaults, const char *wanted);

// Returns the weight of a sample with this running total. `counter` is its CPU, or any other key.
uint64_t sequence_weigh(struct sequence *sequence, const struct profile *profile, uint64_t counter,
                        uint64_t total);
void sequence_note_gap(struct sequence *sequence);
