// What a sample carries of a thread's JavaScript frames: which function each one runs. The rest of
// a frame is in the copy of the stack.
//
// The bytes are the functions, from the last to the first; the frames, the innermost first; and an
// ending. There may be entries for what only looks like a frame. No walk of the stack comes to
// them.
#pragma once

#include <linux/types.h>

// By these a later read knows that it found the same strings. Parts of a dead function may still be
// there while others have been overwritten. The upper half of each comes from the string's length.
// The lower comes from its hash, and is zero while V8 has computed none.
struct v8_seals {
  __u32 name, script_name, source;
};

// The addresses are those at the sample. The rest stays when the collector moves the objects.
struct v8_identity {
  __u64 shared;
  __u64 script;  // Zero for a builtin.
  __u64 id;      // The script's number in its thread's heap, and the function's in the script.
  struct v8_seals seals;
  __u32 unused;
};

struct v8_copied_frame {
  __u32 offset;    // Of its frame pointer, from the ending's `base`.
  __u32 function;  // An index.
};

struct v8_copy_ending {
  __u64 base;
  __u32 frame_count;
  // If the thread is in a prologue or an epilogue, and has no frame, its function is one of these
  // two. Each is an index plus one, or zero.
  __u16 frameless[2];
};
