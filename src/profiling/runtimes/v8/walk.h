// Copies which function each of a thread's JavaScript frames runs (copied_frames.h), while that
// thread stands still. The BPF program, the heap library and runtime.c each include this, as
// lookup.h describes. They call v8_walk_begin, then v8_walk_step until that returns true or for
// V8_MAX_STEPS, and then v8_walk_end. All that a step changes is in the struct, as the BPF verifier
// needs.
//
// The walk follows the frame pointers. Native code may break that chain, so from where it ends,
// every word of the stack is tried as a frame.
#pragma once

#include "src/profiling/runtimes/v8/lookup.h"

enum {
  V8_MAX_STEPS = 48 * 1024,  // Each takes a frame, or tries a word.
  V8_MAX_FUNCTIONS = 1000,
  V8_MAX_FRAMES = 8000,
  V8_MAX_FRAME_BYTES = 1024 * 1024,
  V8_MAX_SEARCH_BYTES = 256 * 1024,
  V8_SEARCH_WORDS = 64,
  V8_SEAL_SLOTS = 1024,
  V8_INDEX_SLOTS = 256,
  V8_END_SLOTS = 64,
  V8_EPOCH_SHIFT = 30,  // Turns nanoseconds into the period after which seals are made again.
};

// It starts as zeros, and serves sample after sample.
struct v8_walk {
  struct v8_lookup lookup;
  // The caller sets these for each sample:
  __u64 sp, fp;  // The second is zero if unknown.
  __u64 thread_pointer;
  __u64 first_argument;  // On x86-64, a prologue has its function there.
  __u64 seed;            // The same for the samples of one process and epoch.

  __u64 links;  // How many frame pointers have led on.
  __u64 search_at, search_end, search_key, frames_before_search;
  struct {
    __u64 function, context, caller, return_address;
  } frame;
  __u64 searched[V8_SEARCH_WORDS];
  __u64 true_ends[V8_END_SLOTS];  // Ends of the chain above which a search has found nothing.
  __u16 indexes[V8_INDEX_SLOTS];  // Where a function may already be in the result.
  struct v8_known_seals {
    __u32 key;
    struct v8_seals seals;
  } seals[V8_SEAL_SLOTS];

  // The result grows both ways from between these arrays.
  __u64 function_count, frame_count;
  struct v8_identity functions[V8_MAX_FUNCTIONS];
  struct v8_copied_frame frames[V8_MAX_FRAMES + 2];
};

WALK_INLINE struct v8_identity *v8_function_at(struct v8_walk *walk, __u64 index) {
  return &walk->functions[WALK_AT_MOST(V8_MAX_FUNCTIONS - 1 - index, V8_MAX_FUNCTIONS - 1)];
}

WALK_INLINE __u64 v8_copy_bytes(__u64 function_count, __u64 frame_count) {
  return function_count * sizeof(struct v8_identity) +
         frame_count * sizeof(struct v8_copied_frame) + sizeof(struct v8_copy_ending);
}

// As a step, this would be the ninth in a chain of calls, and BPF allows eight.
WALK_INLINE bool v8_add_function(struct v8_walk *walk, __u64 shared) {
  if (walk->function_count >= V8_MAX_FUNCTIONS || !v8_identify(&walk->lookup, shared)) return false;
  struct v8_identity *identity = &walk->lookup.identity;
  // A function gets its scope info when it is compiled, and a sample may have come upon it before.
  __u64 key = v8_mix(v8_mix(walk->seed, identity->script), identity->id);
  key = v8_mix(key, walk->lookup.name_or_scope);
  struct v8_known_seals *known = &walk->seals[(key >> 32) % V8_SEAL_SLOTS];
  if (known->key != (__u32)key && identity->script) {
    v8_seal(&walk->lookup);
    *known = (struct v8_known_seals){key, identity->seals};
  }
  identity->seals = known->seals;
  *v8_function_at(walk, walk->function_count++) = *identity;
  return true;
}

// The function's index in the result plus one, or zero.
WALK_STEP long v8_number_function(struct v8_walk *walk, __u64 function) {
  if (!walk ||
      v8_copy_bytes(walk->function_count + 1, walk->frame_count + 1) > RUNTIME_MAX_COPY_BYTES)
    return 0;
  __u64 shared = v8_read_field(&walk->lookup, function, walk->lookup.layout.function_shared);
  __u16 *index = &walk->indexes[(v8_mix(0, shared) >> 32) % V8_INDEX_SLOTS];
  if (*index >= walk->function_count || v8_function_at(walk, *index)->shared != shared) {
    if (!v8_add_function(walk, shared)) return 0;
    *index = walk->function_count - 1;
  }
  return *index + 1;
}

// For the words in `frame`, which lie around the address.
WALK_STEP long v8_try_frame(struct v8_walk *walk, __u64 address) {
  if (!walk || !v8_is_object(walk->frame.function) || !v8_is_object(walk->frame.context) ||
      address + V8_FRAME_FUNCTION < walk->sp || walk->frame_count >= V8_MAX_FRAMES)
    return false;
  long number = v8_number_function(walk, walk->frame.function);
  if (!number) return false;
  walk->frames[WALK_AT_MOST(walk->frame_count, V8_MAX_FRAMES)] =
      (struct v8_copied_frame){address - walk->sp, number - 1};
  walk->frame_count++;
  return true;
}

WALK_INLINE bool v8_is_link(__u64 address, __u64 caller) {
  return caller - address - 1 < V8_MAX_FRAME_BYTES && !(caller & 7);
}

// A chain that ends at once may have started from a mere pointer into the stack. Another thread's
// stack ends below its thread pointer. Returns whether the walk is done.
WALK_STEP long v8_begin_search(struct v8_walk *walk) {
  enum { MIN_LINKS = 3 };
  if (!walk) return true;
  bool is_chain = walk->links >= MIN_LINKS;
  if (!is_chain) walk->function_count = walk->frame_count = 0;
  walk->search_at = is_chain ? walk->fp + 8 : walk->sp & ~7ull;
  __u64 bytes = walk->thread_pointer - walk->search_at;
  walk->search_end = walk->search_at + (bytes < V8_MAX_SEARCH_BYTES ? bytes : V8_MAX_SEARCH_BYTES);
  __u64 key = v8_mix(v8_mix(walk->seed, walk->fp), walk->frame.return_address);
  walk->search_key = is_chain ? key : 0;
  walk->frames_before_search = walk->frame_count;
  walk->fp = walk->frame.context = walk->frame.caller = 0;
  return (is_chain && walk->true_ends[(key >> 32) % V8_END_SLOTS] == key) ||
         !v8_read(&walk->lookup, walk->searched, sizeof walk->searched,
                  walk->search_at & -sizeof walk->searched);
}

WALK_STEP long v8_search_step(struct v8_walk *walk) {
  if (!walk) return true;
  __u64 address = walk->search_at;
  if (address >= walk->search_end ||
      (!(address % sizeof walk->searched) &&
       !v8_read(&walk->lookup, walk->searched, sizeof walk->searched, address))) {
    if (walk->frame_count == walk->frames_before_search)
      walk->true_ends[(walk->search_key >> 32) % V8_END_SLOTS] = walk->search_key;
    return true;
  }
  walk->frame.function = walk->frame.context;
  walk->frame.context = walk->frame.caller;
  walk->frame.caller = walk->searched[address / 8 % V8_SEARCH_WORDS];
  walk->search_at += 8;
  if (v8_is_link(address, walk->frame.caller)) v8_try_frame(walk, address);
  return false;
}

WALK_INLINE void v8_walk_begin(struct v8_walk *walk) {
  walk->lookup.last_script = walk->lookup.script_map = 0;
  walk->function_count = walk->frame_count = walk->links = walk->search_at = 0;
  if (!v8_is_link(walk->sp - 8, walk->fp)) walk->fp = 0;
}

// Returns whether the walk is done.
WALK_STEP long v8_walk_step(struct v8_walk *walk) {
  if (!walk) return true;
  if (walk->search_at) return v8_search_step(walk);
  if (!walk->fp ||
      !v8_read(&walk->lookup, &walk->frame, sizeof walk->frame, walk->fp + V8_FRAME_FUNCTION) ||
      !v8_is_link(walk->fp, walk->frame.caller))
    return v8_begin_search(walk);
  v8_try_frame(walk, walk->fp);
  walk->fp = walk->frame.caller;
  walk->links++;
  return walk->frame_count >= V8_MAX_FRAMES;
}

// Sets the copy's size and bytes.
WALK_INLINE void v8_walk_end(struct v8_walk *walk, struct runtime_copy *copy) {
  struct v8_copy_ending ending = {.base = walk->sp};
  if (walk->frame_count) {
    ending.frameless[0] = v8_number_function(walk, walk->first_argument);
    if (v8_read(&walk->lookup, &walk->frame.function, 8, walk->sp + V8_LEFT_FUNCTION))
      ending.frameless[1] = v8_number_function(walk, walk->frame.function);
  }
  __u64 frame_count = WALK_AT_MOST(walk->frame_count, V8_MAX_FRAMES);
  ending.frame_count = frame_count;
  __builtin_memcpy(&walk->frames[frame_count], &ending, sizeof ending);
  copy->size = v8_copy_bytes(walk->function_count, frame_count);
  copy->bytes =
      walk->functions + WALK_AT_MOST(V8_MAX_FUNCTIONS - walk->function_count, V8_MAX_FUNCTIONS);
}
