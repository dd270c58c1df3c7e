// The frames of a thread as a sample carries them: a series of records, the innermost first.
//
// A frame names its function by a fingerprint. The first sample to use one also describes that
// function, and so does one about every second after that. So a name is always what the process had
// at the sample, even if it has since freed or moved that code.
#pragma once

#include <linux/types.h>

enum script_record_kind {
  // For these three the value is the fingerprint.
  SCRIPT_FRAME = 1,       // The number is the line, or zero.
  SCRIPT_OWN_NATIVE,      // Native code in the runtime's file, where the number is its address.
  SCRIPT_FOREIGN_NATIVE,  // Native code in any other file.
  SCRIPT_ENTRY,           // Ends a group of frames that run in one call of the interpreter's loop.
  SCRIPT_UNREAD,          // One frame or more that could not be read.
  // Follows the outermost frame, so a chain without it lacks some. The value is the copy's
  // `stack_end`.
  SCRIPT_END,
  // The value is the fingerprint, and the number is the runtime's own. Each part follows.
  SCRIPT_FUNCTION,
  SCRIPT_PART,  // So many bytes as the number follow, padded to 8.
};

struct script_record {
  __u64 value;
  __s32 number;
  __u32 kind;
};

// A runtime makes a function's name from the first three.
enum script_part { SCRIPT_LABEL, SCRIPT_SCOPE, SCRIPT_NAME, SCRIPT_FILE, SCRIPT_PART_COUNT };

enum {
  SCRIPT_CHAIN_BYTES = 64 * 1024,
  SCRIPT_MAX_TEXT_BYTES = 1024,
  SCRIPT_EPOCH_SHIFT = 30,  // Turns nanoseconds into the period after which all is described again.
};
