// Follows a function's shared info to its script and its name. The copiers do that at the sample,
// and the reader again when it names the function. Each includer defines before this:
//
//   WALK_STEP                 What goes before each of the larger functions.
//   WALK_AT_MOST(value, max)  The smaller of the two.
//
// and after it v8_read, which returns false for memory that cannot be read.
#pragma once

#include <stdbool.h>

#include "src/profiling/runtimes/v8/copied_frames.h"
#include "src/profiling/runtimes/v8/layout.h"

#define WALK_INLINE static inline __attribute__((always_inline))

enum { V8_HEAD_WORDS = 16 };

struct v8_lookup {
  struct v8_layout layout;  // The caller sets this.
  __u64 last_script;        // And clears this whenever the memory may have changed.

  // From v8_identify:
  struct v8_identity identity;
  __u64 name_or_scope, source, script_name;
  // From v8_seal:
  __u64 name;
  __u32 start, end;  // In the source.

  __u64 script, script_id, script_map;
  __u64 word, words[V8_HEAD_WORDS];
};

WALK_INLINE bool v8_read(struct v8_lookup *lookup, void *out, __u32 bytes, __u64 address);

WALK_INLINE __u64 v8_mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

// Zero if it cannot be read.
WALK_INLINE __u64 v8_read_field(struct v8_lookup *lookup, __u64 object, __u64 offset) {
  return v8_is_object(object) && v8_read(lookup, &lookup->word, 8, object - V8_TAG + offset)
             ? lookup->word
             : 0;
}

WALK_INLINE bool v8_read_head(struct v8_lookup *lookup, __u64 object, __u32 bytes) {
  return v8_is_object(object) &&
         v8_read(lookup, lookup->words, WALK_AT_MOST(bytes, sizeof lookup->words), object - V8_TAG);
}

WALK_INLINE __u64 v8_head_field(const struct v8_lookup *lookup, __u32 offset) {
  return lookup->words[offset / 8 % V8_HEAD_WORDS];
}

// In an object that the collector is moving, the new address stands in place of the map. The other
// fields stay, so it is taken to be what was expected.
WALK_INLINE __u16 v8_type_in_map(struct v8_lookup *lookup, __u64 map, __u16 expected) {
  return v8_is_object(map) ? (__u16)v8_read_field(lookup, map, V8_MAP_TYPE) : expected;
}

// Leaves `script` zero for anything that is no script. In Node 20, a function that is being
// debugged or covered has its script in a debug info.
WALK_STEP long v8_find_script(struct v8_lookup *lookup, __u64 holder) {
  if (!lookup) return false;
  if (holder == lookup->last_script) return holder != 0;
  const struct v8_layout *layout = &lookup->layout;
  lookup->last_script = 0;
  lookup->script = holder;
  if (!v8_read_head(lookup, holder, V8_SCRIPT_ID + 8)) return false;
  __u16 type = lookup->words[0] == lookup->script_map
                   ? layout->script_type
                   : v8_type_in_map(lookup, lookup->words[0], layout->script_type);
  if (!type) return false;  // Its map cannot be read, so it may be a script.
  if (type == layout->script_type) {
    lookup->script_map = lookup->words[0];
  } else if (type == layout->debug_info_type) {
    lookup->script = v8_head_field(lookup, V8_DEBUG_INFO_SCRIPT);
    if (!v8_read_head(lookup, lookup->script, V8_SCRIPT_ID + 8)) return false;
  } else {
    lookup->script = 0;
  }
  lookup->script_id = v8_head_field(lookup, V8_SCRIPT_ID) >> 32;
  lookup->source = v8_head_field(lookup, V8_SCRIPT_SOURCE);
  lookup->script_name = v8_head_field(lookup, V8_SCRIPT_NAME);
  lookup->last_script = holder;
  return true;
}

// Sets all of the identity but its seals. The function's number follows its flags.
WALK_STEP long v8_identify(struct v8_lookup *lookup, __u64 shared) {
  if (!lookup) return false;
  const struct v8_layout *layout = &lookup->layout;
  if (!v8_read_head(lookup, shared, layout->shared_flags + 8)) return false;
  __u64 number = v8_head_field(lookup, layout->shared_flags) >> 32;
  lookup->name_or_scope = v8_head_field(lookup, layout->shared_name);
  if (!v8_find_script(lookup, v8_head_field(lookup, layout->shared_script))) return false;
  lookup->identity.shared = shared;
  lookup->identity.script = lookup->script;
  lookup->identity.id = lookup->script_id << 32 | number;
  return true;
}

// A scope info has fixed fields, the names and kinds of its variables, and then those of these
// that its flags announce: a class's variable, the function's name with a slot, the name that V8
// has inferred, and before Node 24 the positions.
WALK_STEP long v8_read_scope(struct v8_lookup *lookup, __u64 scope) {
  enum { FLAGS = 8, VARIABLE_COUNT = 24, FIXED_BYTES = 32, MAX_LISTED_NAMES = 74 };
  enum { HAS_CLASS_VARIABLE = 1 << 10, HAS_NAME = 3 << 12, HAS_INFERRED_NAME = 1 << 14 };
  if (!lookup) return false;
  bool has_fixed_positions = lookup->layout.major >= V8_FIRST_WITH_FIXED_POSITIONS;
  __u64 flags = v8_head_field(lookup, FLAGS) >> (has_fixed_positions ? 0 : 32);
  __u64 count = v8_head_field(lookup, VARIABLE_COUNT) >> 32;
  __u64 next =
      FIXED_BYTES + 16 * has_fixed_positions +
      8 * (count + (count > MAX_LISTED_NAMES ? 1 : count) + !!(flags & HAS_CLASS_VARIABLE));
  if (flags & HAS_NAME) {
    lookup->name = v8_read_field(lookup, scope, next);
    next += 16;
  }
  if (flags & HAS_INFERRED_NAME) {
    bool has_name = v8_read_field(lookup, lookup->name, V8_STRING_HASH) >> 32;
    if (!has_name) lookup->name = v8_read_field(lookup, scope, next);
    next += 8;
  }
  if (has_fixed_positions) next = FIXED_BYTES;
  lookup->start = v8_read_field(lookup, scope, next) >> 32;
  lookup->end = v8_read_field(lookup, scope, next + 8) >> 32;
  return true;
}

// The two lowest bits say what the field of the hash holds.
WALK_STEP long v8_seal_string(struct v8_lookup *lookup, __u64 string, __u64 place) {
  enum { HOLDS_HASH = 2 };
  if (!lookup) return 0;
  __u64 word = v8_read_field(lookup, string, V8_STRING_HASH);
  __u16 hash = word % 4 == HOLDS_HASH ? word >> 1 : 0;
  return (__u32)v8_mix(place << 32, word >> 32) << 16 | hash;
}

// Follows v8_identify. A script's top level is its function zero, and has no name.
WALK_STEP long v8_seal(struct v8_lookup *lookup) {
  enum { SMALLEST_SCOPE_BYTES = 32 };
  if (!lookup) return false;
  __u16 scope_type = lookup->layout.scope_info_type;
  lookup->name = lookup->start = 0;
  lookup->end = ~0u;
  if ((__u32)lookup->identity.id &&
      v8_read_head(lookup, lookup->name_or_scope, SMALLEST_SCOPE_BYTES)) {
    if (v8_type_in_map(lookup, lookup->words[0], scope_type) == scope_type) {
      v8_read_scope(lookup, lookup->name_or_scope);
    } else {
      lookup->name = lookup->name_or_scope;
    }
  }
  lookup->identity.seals.name = v8_seal_string(lookup, lookup->name, lookup->start);
  lookup->identity.seals.script_name = v8_seal_string(lookup, lookup->script_name, 0);
  lookup->identity.seals.source = v8_seal_string(lookup, lookup->source, 0);
  return true;
}
