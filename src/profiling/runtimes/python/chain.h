// The frames of a Python thread as a sample carries them: a series of records, the innermost first.
//
// A frame names its code by a fingerprint. The first sample to use one also describes that code,
// and so does one about every second after that. So a name is always what the process had at the
// sample, even if the process has since freed that code or ended.
#pragma once

#include <linux/types.h>

enum python_record_kind {
  // The value is the fingerprint, and the number is the offset of the running bytecode.
  PYTHON_FRAME = 1,
  // Ends a group of frames that run in one call of the interpreter's loop.
  // The value is an address in that call's own frame. There are none before 3.11, where each frame
  // has a call to itself.
  PYTHON_ENTRY,
  PYTHON_BROKEN,  // Ends a group that leads nowhere, as when a sample falls between two stores.
  PYTHON_CUT,     // Ends a group that has more callers than fit.
  // Ends the frames of a thread state, of which a thread has one for each interpreter. A chain also
  // starts with this record, whose number is Python's minor version. With no further record, the
  // thread's state was not found.
  PYTHON_END,
  // The value is the fingerprint, and the number is the first line. Three parts follow: the name,
  // the file and the table of lines.
  PYTHON_CODE,
  // The value is the size of a character. So many bytes as the number follow, padded to 8.
  PYTHON_PART,
  // Ends a group whose frames are left over, since its call of the loop has not linked its own yet.
  PYTHON_LEFT_OVER,
};

struct python_record {
  __u64 value;
  __s32 number;
  __u32 kind;
};

enum {
  PYTHON_CHAIN_BYTES = 64 * 1024,
  PYTHON_MAX_TEXT_BYTES = 2048,
  PYTHON_MAX_LINE_TABLE_BYTES = 32 * 1024,
  PYTHON_EPOCH_SHIFT =
      30,  // Turns nanoseconds into the period after which code is described again.
};
