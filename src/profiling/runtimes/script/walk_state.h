// How the state of each such runtime's walk starts. It starts as zeros, and serves sample after
// sample.
#pragma once

#include "src/profiling/runtimes/script/build.h"
#include "src/profiling/runtimes/script/chain.h"

enum {
  SCRIPT_MAX_STEPS = 8192,  // Each takes a frame, or tries a thread.
  SCRIPT_STRUCT_WORDS = 32,
  SCRIPT_DESCRIBED_SLOTS = 4096,
};

struct script_text {
  __u64 address, bytes;
};

struct script_walk {
  // The caller sets these for each sample:
  __u64 source;  // Whatever its reading needs.
  __u64 sp, thread_pointer;
  __u64 bytecode_register;  // Zero if unknown.
  __u64 seed;               // The same for all samples of one process.
  __u64 epoch;              // When it changes, all functions are described again.

  struct script_text parts[SCRIPT_PART_COUNT];  // Of the function that is to be described.
  __u64 word, words[SCRIPT_STRUCT_WORDS];
  __u64 described[SCRIPT_DESCRIBED_SLOTS];

  // The result. The BPF verifier needs room for the longest part at any place in it.
  __u64 stack_end;  // As in a runtime_copy.
  __u64 chain_bytes;
  __u64 chain[(SCRIPT_CHAIN_BYTES + SCRIPT_MAX_TEXT_BYTES) / 8];
};
