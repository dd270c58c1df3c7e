// The records of a jitdump file, jit-PID.dump, in which a runtime tells of the code that it
// generates. Unlike a JIT map it has times, moves and lines. The runtime maps the file as code, to
// announce it.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/symbols/range_map.h"

// Some code got a name, or was moved.
struct jit_event {
  uint64_t time_ns;  // On the monotonic clock. Zero if the file has another.
  uint64_t start;
  uint64_t size;
  uint64_t moved_from;  // Zero if it is new. Otherwise it has no name of its own.
  struct function_extent whole;
};

// The name has no newline. Code with lines comes as one event for each, and then the name ends in a
// tab, a file, a tab and a line.
typedef void jit_event_visitor(void *context, struct jit_event event, const char *name);

enum { JIT_DUMP_HEADER_BYTES = 40 };

struct jit_dump {
  uint64_t first_record;  // An offset. Zero if this is no jitdump that we can read.
  bool has_times;
  // Set by the caller: what a function's runtime has added to the addresses of its lines.
  uint64_t (*line_shift)(const char *name);
};

struct jit_dump jit_dump_read_header(struct cursor header);

// Takes whole records, and leaves the cursor at the first that cannot be used yet. False at one
// that never can be. They start at `offset` in the file.
bool jit_dump_read(const struct jit_dump *dump, struct cursor *records, uint64_t offset,
                   jit_event_visitor *visit, void *context);
