// The code that V8 has generated on its heap, by address.
//
// V8 may free code and put other code in its place. So once for each batch, which is after its
// samples, we check that what we use is still there. That it was there at a sample follows from
// its belonging to the function that the sample found in its frame, or else from our having known
// it before the sample.
#pragma once

#include "src/profiling/runtimes/v8/functions.h"

enum v8_code_kind { V8_CODE_OTHER, V8_CODE_REGEXP, V8_CODE_BASELINE, V8_CODE_OPTIMIZED };

// The frames at one address, the innermost first.
struct v8_site {
  uint32_t count;
  uint32_t locations[];
};

struct v8_code {
  uint64_t start, size;
  enum v8_code_kind kind;
  // Null for baseline code until a frame has shown whose it is, since it does not say.
  struct v8_function *function;
  // On the real-time clock: when we read it, and since when we know it to have been there.
  uint64_t read_at_ns, known_since_ns;
  bool is_gone;      // Then it serves only the rest of this batch.
  bool is_in_doubt;  // Whether the process ended before the last check.

  // The rest is for code.c.
  uint64_t object, data, pattern_hash;
  struct v8_code_fact {
    uint64_t address, value;
  } facts[2];
  uint64_t used_in_batch, checked_in_batch, named_in_batch;
  uint32_t exits_offset;  // From here on, the code leaves for the deoptimizer.
  bool is_maglev;
  uint32_t label;  // The location of a regular expression.
  struct buffer positions, bytecodes;
  struct hash_map sites;  // By offset.
  size_t bytes;
};

// The code at an address, or null. If `runs` is not null, only code of that function is returned.
struct v8_code *v8_code_find(struct v8_heap *heap, uint64_t address,
                             const struct v8_identity *runs);

bool v8_code_is_of(struct v8_heap *heap, struct v8_code *code, const struct v8_identity *runs);

// For code that has a function. Baseline code needs its identity. Null if the frames are unknown.
const struct v8_site *v8_code_find_site(struct v8_heap *heap, struct v8_code *code,
                                        uint64_t address, const struct v8_identity *identity);

// The location of a regular expression's code, or zero. The object is what its frame was given.
uint32_t v8_code_name_regexp(struct v8_heap *heap, struct v8_code *code, uint64_t object);

// Drops the code that is gone.
void v8_codes_begin_batch(struct v8_heap *heap);
void v8_codes_clear(struct v8_heap *heap);
