// Reads a runtime's structures and writes a chain, while the thread stands still. It is included
// through bpf_copier.h, heap_copier.h or remote_copier.h, which define:
//
//   WALK_STEP                 What goes before each larger function. BPF allows 6 of them inside
//   each other. WALK_AT_MOST(value, max)  The smaller of the two. script_read               For
//   what the thread itself keeps alive. script_read_shared        For what another thread may free
//   at any moment.
//
// The walk.h of a runtime NAME then defines `struct NAME_walk`, which starts with a script_walk and
// has a `build`, NAME_walk_begin, and NAME_walk_step, which returns whether the chain is done. All
// that a step changes is in that struct, as the BPF verifier needs.
#pragma once

#include <stdbool.h>

#include "src/profiling/runtimes/script/walk_state.h"

#define WALK_INLINE static inline __attribute__((always_inline))

// Both return false for memory that cannot be read.
WALK_INLINE bool script_read(struct script_walk *walk, void *out, __u32 bytes, __u64 address);
WALK_INLINE bool script_read_shared(struct script_walk *walk, void *out, __u32 bytes,
                                    __u64 address);

WALK_INLINE bool script_read_struct(struct script_walk *walk, __u64 address, __u32 bytes) {
  return script_read(walk, walk->words, WALK_AT_MOST(bytes, sizeof walk->words), address);
}

// A word of the struct that was read last.
WALK_INLINE __u64 script_field(const struct script_walk *walk, __u32 offset) {
  return *(const __u64 *)((const __u8 *)walk->words + (offset & (sizeof walk->words - 8)));
}

WALK_INLINE __u32 script_half_field(const struct script_walk *walk, __u32 offset) {
  return *(const __u32 *)__builtin_memcpy(
      &(__u32){0}, (const __u8 *)walk->words + (offset & (sizeof walk->words - 4)), 4);
}

// Zero if it cannot be read.
WALK_STEP __u64 script_read_word(struct script_walk *walk, __u64 address) {
  return walk && script_read(walk, &walk->word, 8, address) ? walk->word : 0;
}

WALK_INLINE __u64 script_mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// Mixes in a text's length and its last 64 bytes. An allocator gives the same addresses to the next
// code of the same shape, so only contents tell the two apart.
WALK_STEP __u64 script_mix_text(struct script_walk *walk, __u64 hash, __u64 address, __u64 bytes) {
  enum { WORDS = 8 };
  if (!walk) return 0;
  __u64 tail_bytes = WALK_AT_MOST(bytes, WORDS * 8ULL);
#pragma GCC unroll 8
  for (int i = 0; i < WORDS; i++) walk->words[i] = 0;
  if (bytes) script_read(walk, walk->words, tail_bytes, address + bytes - tail_bytes);
#pragma GCC unroll 8
  for (int i = 0; i < WORDS; i++) hash = script_mix(hash, walk->words[i]);
  return script_mix(hash, bytes);
}

WALK_INLINE __u8 *script_end_of_chain(struct script_walk *walk) {
  return (__u8 *)walk->chain + WALK_AT_MOST(walk->chain_bytes, SCRIPT_CHAIN_BYTES);
}

WALK_STEP long script_add_record(struct script_walk *walk, __u32 kind, __u64 value, __s32 number) {
  if (!walk) return false;
  *(struct script_record *)script_end_of_chain(walk) = (struct script_record){value, number, kind};
  walk->chain_bytes += sizeof(struct script_record);
  return true;
}

// A step may add a few records without asking.
WALK_INLINE bool script_is_full(const struct script_walk *walk) {
  return walk->chain_bytes > SCRIPT_CHAIN_BYTES - 8 * sizeof(struct script_record);
}

WALK_INLINE __u64 *script_described_slot(struct script_walk *walk, __u64 fingerprint) {
  return &walk->described[(fingerprint >> 32) % SCRIPT_DESCRIBED_SLOTS];
}

WALK_INLINE bool script_is_described(struct script_walk *walk, __u64 fingerprint) {
  return *script_described_slot(walk, fingerprint) == fingerprint + walk->epoch;
}

WALK_INLINE void script_clear_parts(struct script_walk *walk) {
#pragma GCC unroll 4
  for (int i = 0; i < SCRIPT_PART_COUNT; i++) walk->parts[i] = (struct script_text){0};
}

WALK_STEP long script_add_part(struct script_walk *walk, __u64 address, __u64 bytes) {
  if (!walk) return false;
  bytes = WALK_AT_MOST(bytes, SCRIPT_MAX_TEXT_BYTES);
  // Descriptions leave room for the frames that are still to come.
  if (walk->chain_bytes + bytes > SCRIPT_CHAIN_BYTES - SCRIPT_CHAIN_BYTES / 4) return false;
  script_add_record(walk, SCRIPT_PART, 0, (__s32)bytes);
  __u8 *out = script_end_of_chain(walk);
  walk->chain_bytes += (bytes + 7) & ~7ULL;
  return !bytes || script_read(walk, out, WALK_AT_MOST(bytes, SCRIPT_MAX_TEXT_BYTES), address);
}

// Takes the walk's parts. If they do not fit, a later sample tries again.
WALK_STEP long script_describe(struct script_walk *walk, __u64 fingerprint, __s32 number) {
  if (!walk) return false;
  __u64 old_bytes = walk->chain_bytes;
  bool is_whole = script_add_record(walk, SCRIPT_FUNCTION, fingerprint, number);
#pragma GCC unroll 4
  for (int i = 0; i < SCRIPT_PART_COUNT; i++)
    is_whole = is_whole && script_add_part(walk, walk->parts[i].address, walk->parts[i].bytes);
  if (is_whole) *script_described_slot(walk, fingerprint) = fingerprint + walk->epoch;
  if (!is_whole) walk->chain_bytes = old_bytes;
  return true;
}

WALK_INLINE long script_add_native(struct script_walk *walk, const struct script_build *build,
                                   __u64 fingerprint, __u64 function) {
  __u64 address = function - build->bias;
  bool is_own = address - build->code_start < build->code_end - build->code_start;
  return script_add_record(walk, is_own ? SCRIPT_OWN_NATIVE : SCRIPT_FOREIGN_NATIVE, fingerprint,
                           (__s32)address);
}
