// Sums a view's stacks by the place in the user's own code that led to them: the line that burns
// CPU or calls a library that does, that allocates, or that waits.
#pragma once

#include "src/report/model/view.h"

enum cause_kind { CAUSE_OF_WORK, CAUSE_OF_ALLOCATION, CAUSE_OF_WAIT };
enum wait_kind { WAIT_FOR_LOCK, WAIT_OTHER, WAIT_IDLE, WAIT_KINDS };
enum { MAX_CAUSE_FRAMES = 3 };

// The texts are ids among the causes' own. Zero is none.
struct cause_frame {
  uint32_t function, file, line;
};

struct cause_key {
  struct cause_frame frames[MAX_CAUSE_FRAMES];  // The innermost first. Several for an allocation.
  uint32_t call;  // The library's function that the first calls, or for a wait the one that blocks.
  uint32_t thread;  // The name, for a wait.
  uint32_t wait_kind;
};

struct cause {
  struct cause_key key;
  uint64_t weight, samples, heaviest;
  uint64_t shared_samples, doubtful_samples;  // These four are as in a profile_total.
  bool has_uncounted, is_heaviest_estimate;
  uint64_t heap[HEAP_MEASURE_COUNT];
};

struct causes {
  struct interner texts, keys;
  VECTOR(struct cause) list;  // The heaviest first.
  uint64_t weight;
};

// Sums the waits for CAUSE_OF_WAIT, and otherwise the other stacks. `causes` must be all zeros
// before. False when out of memory.
bool causes_find(struct causes *causes, const struct profile *profile, const struct view *view,
                 enum cause_kind kind);
void causes_deinit(struct causes *causes);

static inline const char *causes_text(const struct causes *causes, uint32_t id) {
  return id ? (const char *)interner_get(&causes->texts, id)->bytes : "";
}
