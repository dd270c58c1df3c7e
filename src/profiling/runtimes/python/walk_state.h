// The state of the walk in walk.h. It starts as zeros, and serves sample after sample.
#pragma once

#include "src/profiling/runtimes/python/chain.h"
#include "src/profiling/runtimes/python/layout.h"

enum {
  PYTHON_MAX_STEPS = 8192,  // Each takes a frame, or tries a thread.
  PYTHON_HASHED_WORDS = 16,
  PYTHON_HINT_SLOTS = 256,
  PYTHON_DESCRIBED_SLOTS = 2048,
};

// The bytes of a string, or of a table of lines.
struct python_part {
  __u64 object;  // Zero until the rest is set.
  __u64 address;
  __u64 bytes;
  __u64 character_bytes;
  __u64 hash;
};

struct python_walk {
  // The caller sets these for each sample:
  struct python_build build;  // Placed.
  __u64 thread_pointer;       // Any address in the first 4 KiB from the thread's pthread_t.
  __u64 pc;
  __u64 seed;   // The same for all samples of one process.
  __u64 epoch;  // When it changes, all code is described again.

  __u64 interpreter, next_interpreter, thread, cframe, frame, base_frame;
  __u64 may_be_linking;  // Whether the present cframe may not be filled in yet.
  __u64 code_type, code, code_copies, fingerprint;
  struct python_part name, file, lines;
  __u64 word, words[PYTHON_STRUCT_WORDS];
  __u64 hints[PYTHON_HINT_SLOTS];  // The state that a thread had last, which saves a search.
  __u64 described[PYTHON_DESCRIBED_SLOTS];

  // The result. The BPF verifier needs room for the longest part at any place in it.
  __u64 chain_bytes;
  __u64 chain[(PYTHON_CHAIN_BYTES + PYTHON_MAX_LINE_TABLE_BYTES) / 8];
};
