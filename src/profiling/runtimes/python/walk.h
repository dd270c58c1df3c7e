// Copies a Python thread's frames into a chain, while that thread stands still. The BPF program,
// the heap library and runtime.c each include this, and define before it:
//
//   WALK_STEP                 What goes before each of its larger functions.
//   WALK_AT_MOST(value, max)  The smaller of the two.
//
// and after it, these two, which return false for memory that cannot be read:
//
//   python_read        For what the thread itself keeps alive.
//   python_read_shared For what another thread may free at any moment.
//
// One that may not know the thread pointer also defines WALK_OWNS_BLOCK(walk, block) before it.
//
// The includer then calls python_walk_begin, and python_walk_step until that returns true, or for
// PYTHON_MAX_STEPS. All that a step changes is in the struct, as the BPF verifier needs.
#pragma once

#include <stdbool.h>

#include "src/profiling/runtimes/python/walk_state.h"

#define WALK_INLINE static inline __attribute__((always_inline))

// Whether a pthread_t is the sampled thread's.
#ifndef WALK_OWNS_BLOCK
#define WALK_OWNS_BLOCK(walk, block) ((walk)->thread_pointer - (block) < THREAD_BLOCK_BYTES)
#endif

WALK_INLINE bool python_read(struct python_walk *walk, void *out, __u32 bytes, __u64 address);
WALK_INLINE bool python_read_shared(struct python_walk *walk, void *out, __u32 bytes,
                                    __u64 address);

// A word of the struct that was read last.
WALK_INLINE __u64 field(const struct python_walk *walk, __u32 offset) {
  return *(const __u64 *)((const __u8 *)walk->words + (offset & (sizeof walk->words - 8)));
}

// One that is less than a word, in the low bits.
WALK_INLINE __u64 small_field(const struct python_walk *walk, __u32 offset) {
  return field(walk, offset) >> offset % 8 * 8;
}

WALK_INLINE bool read_struct(struct python_walk *walk, __u64 address, __u32 bytes) {
  return python_read(walk, walk->words, WALK_AT_MOST(bytes, sizeof walk->words), address);
}

// Both functions give zero if the word cannot be read.
WALK_STEP __u64 python_read_pointer(struct python_walk *walk, __u64 address) {
  return walk && python_read(walk, &walk->word, 8, address) ? walk->word : 0;
}

WALK_INLINE __u64 read_shared_pointer(struct python_walk *walk, __u64 address) {
  return python_read_shared(walk, &walk->word, 8, address) ? walk->word : 0;
}

WALK_INLINE __u64 mix_hash(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

WALK_INLINE __u8 *end_of_chain(struct python_walk *walk) {
  return (__u8 *)walk->chain + WALK_AT_MOST(walk->chain_bytes, PYTHON_CHAIN_BYTES);
}

WALK_STEP long python_add_record(struct python_walk *walk, __u32 kind, __u64 value, __s32 number) {
  if (!walk) return false;
  *(struct python_record *)end_of_chain(walk) = (struct python_record){value, number, kind};
  walk->chain_bytes += sizeof(struct python_record);
  return true;
}

WALK_STEP __u64 python_mix_four(const struct python_walk *walk, __u64 hash, __u64 first) {
  if (!walk) return 0;
  const __u64 *words = &walk->words[first % PYTHON_HASHED_WORDS];
  return mix_hash(mix_hash(mix_hash(mix_hash(hash, words[0]), words[1]), words[2]), words[3]);
}

// Finds the bytes of a string or of a table of lines, and hashes their end. An allocator gives the
// same addresses to the next code of the same shape, so only contents tell the two apart.
WALK_STEP long python_find_part(struct python_walk *walk, struct python_part *part, __u64 object,
                                bool is_text) {
  enum { COMPACT = 8, ASCII = 16 };
  if (!walk || !part) return false;
  const struct python_layout *layout = &walk->build.layout;
  if (part->object == object) return object != 0;
  part->object = 0;
  if (!read_struct(walk, object, is_text ? layout->ascii_bytes : layout->bytes_data)) return false;
  __u64 bytes = field(walk, layout->bytes_length), address = object + layout->bytes_data;
  part->character_bytes = 1;
  if (is_text) {
    __u64 state = small_field(walk, layout->text_state) >> layout->text_kind_bit % 32;
    part->character_bytes = state % 8;
    bytes = field(walk, layout->text_length) * (state % 8);
    address = object + (state & ASCII ? layout->ascii_bytes : layout->compact_bytes);
    if (!(state & COMPACT)) address = python_read_pointer(walk, object + layout->compact_bytes);
  }
  part->address = address;
  part->bytes = WALK_AT_MOST(bytes, PYTHON_MAX_LINE_TABLE_BYTES);
  __u64 tail_bytes = WALK_AT_MOST(bytes, PYTHON_HASHED_WORDS * 8), hash = mix_hash(object, bytes);
#pragma GCC unroll 16
  for (int i = 0; i < PYTHON_HASHED_WORDS; i++) walk->words[i] = 0;
  if (!python_read(walk, walk->words, tail_bytes, address + bytes - tail_bytes)) return false;
#pragma GCC unroll 4
  for (__u64 i = 0; i < PYTHON_HASHED_WORDS; i += 4) hash = python_mix_four(walk, hash, i);
  part->hash = hash;
  part->object = object;
  return true;
}

WALK_STEP long python_add_part(struct python_walk *walk, const struct python_part *part,
                               __u64 max_bytes) {
  if (!walk || !part) return false;
  __u64 bytes = part->bytes < max_bytes ? part->bytes : max_bytes;
  // Descriptions leave room for the frames that are still to come.
  if (walk->chain_bytes + bytes > PYTHON_CHAIN_BYTES - PYTHON_CHAIN_BYTES / 4) return false;
  python_add_record(walk, PYTHON_PART, part->character_bytes, (__s32)bytes);
  __u8 *out = end_of_chain(walk);
  walk->chain_bytes += (bytes + 7) & ~7ull;
  return python_read(walk, out, WALK_AT_MOST(bytes, PYTHON_MAX_LINE_TABLE_BYTES), part->address);
}

// Sets the fingerprint, and describes the code if that is due. False if it is no code object.
WALK_STEP long python_take_code(struct python_walk *walk, __u64 code) {
  if (!walk) return false;
  const struct python_layout *layout = &walk->build.layout;
  if (code == walk->code) return code != 0;
  walk->code = 0;
  if (!read_struct(walk, code, layout->code_bytes) ||
      (walk->code_type && field(walk, layout->object_type) != walk->code_type))
    return false;
  __u64 file = field(walk, layout->code_file), lines = field(walk, layout->code_lines);
  __s32 first_line = (__s32)small_field(walk, layout->code_first_line);
  walk->code_copies = field(walk, layout->code_copies);
  if (!python_find_part(walk, &walk->name, field(walk, layout->code_name), true) ||
      !python_find_part(walk, &walk->file, file, true) ||
      !python_find_part(walk, &walk->lines, lines, false))
    return false;
  __u64 hash = mix_hash(mix_hash(walk->seed, code), (__u32)first_line);
  hash = mix_hash(mix_hash(mix_hash(hash, walk->name.hash), walk->file.hash), walk->lines.hash);
  walk->code = code;
  walk->fingerprint = hash;
  __u64 *described = &walk->described[(hash >> 32) % PYTHON_DESCRIBED_SLOTS];
  if (*described == hash + walk->epoch) return true;
  __u64 old_bytes = walk->chain_bytes;
  python_add_record(walk, PYTHON_CODE, hash, first_line);
  if (python_add_part(walk, &walk->name, PYTHON_MAX_TEXT_BYTES) &&
      python_add_part(walk, &walk->file, PYTHON_MAX_TEXT_BYTES) &&
      python_add_part(walk, &walk->lines, PYTHON_MAX_LINE_TABLE_BYTES)) {
    *described = hash + walk->epoch;
  } else {
    walk->chain_bytes = old_bytes;
  }
  return true;
}

WALK_INLINE void end_frames(struct python_walk *walk, __u32 kind) {
  python_add_record(walk, kind, 0, 0);
  walk->frame = walk->cframe = walk->may_be_linking = 0;
}

// In 3.11 and 3.12, the frames of each call of the loop hang from a cframe, and the last must lead
// to the first of the next cframe.
WALK_STEP long python_leave_cframe(struct python_walk *walk, __u64 anchor) {
  if (!walk) return false;
  const struct python_layout *layout = &walk->build.layout;
  __u64 next = python_read_pointer(walk, walk->cframe + layout->cframe_previous);
  if (!next || python_read_pointer(walk, next + layout->cframe_frame) != walk->frame) return false;
  python_add_record(walk, PYTHON_ENTRY, anchor, 0);
  walk->cframe = next;
  walk->may_be_linking = false;
  return true;
}

// Returns whether the walk goes on, from the cframe before one that was not filled in.
WALK_INLINE bool python_skip_cframe(struct python_walk *walk) {
  if (!walk->may_be_linking) return false;
  const struct python_layout *layout = &walk->build.layout;
  walk->may_be_linking = false;
  python_add_record(walk, PYTHON_LEFT_OVER, 0, 0);
  walk->cframe = python_read_pointer(walk, walk->cframe + layout->cframe_previous);
  return python_read(walk, &walk->frame, 8, walk->cframe + layout->cframe_frame);
}

WALK_STEP long python_take_frame(struct python_walk *walk) {
  // From 3.12, an owner from this one on marks a frame on the machine's stack, which runs no code.
  enum { FIRST_SHIM_OWNER = 3, REFERENCE_TAGS = 3, FIRST_CODE_COPY = 8 };
  if (!walk) return false;
  const struct python_layout *layout = &walk->build.layout;
  __u64 frame = walk->frame, minor = walk->build.minor;
  if (!read_struct(walk, frame, layout->frame_bytes)) return false;
  __u64 code = field(walk, layout->frame_code) & ~(__u64)REFERENCE_TAGS;
  __u64 offset = field(walk, layout->frame_instruction);
  __u32 copy = (__u32)small_field(walk, layout->frame_code_copy);
  __u8 owner = (__u8)small_field(walk, layout->frame_owner);
  __u64 caller = field(walk, layout->frame_previous);
  walk->frame = caller == walk->base_frame ? 0 : caller;
  if (minor >= 12 && owner >= FIRST_SHIM_OWNER) {
    if (walk->may_be_linking) return python_leave_cframe(walk, frame);
    python_add_record(walk, PYTHON_ENTRY, frame, 0);
    return true;
  }
  if (!python_take_code(walk, code)) return false;
  if (minor <= 10) {
    offset <<= minor == 10;
  } else if (layout->frame_code_copy && copy) {
    if (!python_read_pointer(walk, walk->code_copies + FIRST_CODE_COPY + (__u64)copy * 8))
      return false;
    offset -= walk->word;
  } else {
    offset -= code + layout->code_bytes;
  }
  python_add_record(walk, PYTHON_FRAME, walk->fingerprint, (__s32)offset);
  return minor != 11 || !owner || python_leave_cframe(walk, walk->cframe);
}

// A compiler may have the loop link its cframe before it fills that in. So within its first bytes,
// the cframe may still hold anything, even a frame that has returned and that looks whole.
WALK_INLINE void python_enter_cframe(struct python_walk *walk, __u64 thread, __u64 cframe) {
  enum { PROLOGUE_BYTES = 512, UNREADABLE = 1 };
  const struct python_layout *layout = &walk->build.layout;
  walk->cframe = cframe;
  if (!python_read(walk, &walk->frame, 8, cframe + layout->cframe_frame)) walk->frame = UNREADABLE;
  walk->may_be_linking = walk->pc - walk->build.loop < PROLOGUE_BYTES;
  if (walk->may_be_linking && layout->thread_stack_top &&
      python_read(walk, walk->words, 16, thread + layout->thread_stack_top) &&
      walk->frame - walk->words[0] < walk->words[1] - walk->words[0])
    walk->frame = UNREADABLE;
}

// Whether this state is the sampled thread's, and has frames. If not, `thread` is the next one.
WALK_STEP long python_try_thread(struct python_walk *walk, __u64 thread) {
  if (!walk) return false;
  const struct python_layout *layout = &walk->build.layout;
  walk->thread = 0;
  if (!thread ||
      !python_read_shared(walk, walk->words,
                          WALK_AT_MOST(layout->thread_id + 8, sizeof walk->words), thread) ||
      field(walk, layout->thread_interpreter) != walk->interpreter)
    return false;
  __u64 frame = field(walk, layout->thread_frame);
  walk->thread = field(walk, layout->thread_next);
  if (!WALK_OWNS_BLOCK(walk, field(walk, layout->thread_id))) return false;
  walk->base_frame = layout->thread_base_frame ? field(walk, layout->thread_base_frame) : 0;
  walk->frame = frame == walk->base_frame ? 0 : frame;
  if (layout->cframe_previous) python_enter_cframe(walk, thread, frame);
  if (!walk->frame) {
    end_frames(walk, PYTHON_END);
    return false;
  }
  walk->thread = 0;
  return true;
}

WALK_INLINE __u64 address_of(struct python_walk *walk, struct runtime_variable variable) {
  return variable.is_slot ? python_read_pointer(walk, variable.address) : variable.address;
}

WALK_INLINE void python_walk_begin(struct python_walk *walk) {
  walk->chain_bytes = walk->thread = walk->frame = walk->code = walk->may_be_linking = 0;
  walk->name.object = walk->file.object = walk->lines.object = 0;
  walk->code_type = address_of(walk, walk->build.code_type);
  walk->next_interpreter = read_shared_pointer(
      walk, address_of(walk, walk->build.runtime) + walk->build.layout.first_interpreter);
  python_add_record(walk, PYTHON_END, 0, (__s32)walk->build.minor);
}

// Returns whether the chain is done.
WALK_STEP long python_walk_step(struct python_walk *walk) {
  if (!walk) return true;
  const struct python_layout *layout = &walk->build.layout;
  __u64 *hint =
      &walk->hints[(mix_hash(walk->seed, walk->thread_pointer) >> 32) % PYTHON_HINT_SLOTS];
  if (walk->chain_bytes > PYTHON_CHAIN_BYTES - 4 * sizeof(struct python_record)) {
    end_frames(walk, PYTHON_CUT);
    return true;
  }
  if (walk->frame) {
    // Frames that end before their group does are left over too.
    if ((!python_take_frame(walk) || (!walk->frame && walk->may_be_linking)) &&
        !python_skip_cframe(walk)) {
      end_frames(walk, PYTHON_BROKEN);
    } else if (!walk->frame) {
      end_frames(walk, PYTHON_END);
    }
  } else if (walk->thread) {
    __u64 thread = walk->thread;
    if (python_try_thread(walk, thread)) *hint = thread;
  } else {
    __u64 interpreter = walk->interpreter = walk->next_interpreter;
    if (!interpreter) return true;
    walk->next_interpreter = read_shared_pointer(walk, interpreter + layout->interpreter_next);
    if (!python_try_thread(walk, *hint))
      walk->thread = read_shared_pointer(walk, interpreter + layout->interpreter_first_thread);
  }
  return false;
}
