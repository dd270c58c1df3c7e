// The names that a JIT map has given to a process's addresses over time. A runtime may put new code
// at an old address, and a map's lines have no times. So the map is looked at again and again, and
// each line was written between the last look that lacked it and the first that had it.
//
// We rely on this: a runtime that names code as it goes does so before the code runs.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/jit/jit_dump.h"
#include "src/profiling/jit/jit_map.h"
#include "src/profiling/symbols/range_map.h"

// A look is a state of the map's file, and the span in which it was seen so. Times are real times.
struct jit_map_look {
  uint64_t inode;  // Zero, like the size, while there is no file.
  uint64_t size;
  uint64_t modified_ns;
  uint64_t first_seen_ns;
  uint64_t last_seen_ns;
};

// A function whose place a later line has taken.
struct former_function {
  uint64_t start;
  uint64_t size;
  uint64_t replaced_by_ns;
  struct named_range *function;
};

// All zeros, but for `on_forget` if the functions get ids, is an empty one.
struct jit_history {
  struct range_map present;
  VECTOR(struct former_function) former;  // In the order in which they were replaced.
  size_t former_bytes;
  uint64_t forgotten_until_ns;  // Names from before this time may be missing.
  uint64_t read_bytes;          // Up to the end of the last whole line.
  uint64_t unread_after_ns;     // What follows them was written after this time.
  uint64_t last_line_by_ns;
  // A map that grows by whole lines is a log, and code that it does not name has no name. Any other
  // may be a dump or sit in a buffer, and name its code later.
  int whole_looks;        // Less those that ended inside a line.
  uint64_t log_since_ns;  // Zero until it has shown itself to be one.
  void (*on_forget)(struct jit_history *history, struct named_range *function);
};

void jit_history_deinit(struct jit_history *history);

// Whether some looks, the oldest first, show a file that did anything but appear and grow.
bool jit_looks_show_rewrite(const struct jit_map_look *looks, size_t count);

// Drops all that was read, since the map was written afresh and now has this look.
void jit_history_restart(struct jit_history *history, const struct jit_map_look *look);

// Adds the whole lines of the text that follows `read_bytes`. The looks must show no rewrite, and
// the last must be of the text's end. Returns how many lines were bad or found no room.
size_t jit_history_add(struct jit_history *history, struct cursor text,
                       const struct jit_map_look *looks, size_t count);

// For a history that is kept from a jitdump. Events come in the order of time.
void jit_history_name(struct jit_history *history, struct jit_event event, const char *name,
                      struct time_bounds moment);

struct jit_finding {
  struct named_range *function;  // Null unless just one name is possible.
  bool is_ambiguous;             // Whether more than one is.
  bool may_be_named_later;       // Whether it has no name, but the map may yet give one.
  bool is_sure;                  // Whether the address surely had a name by then.
};

// What was at an address at some moment. The function lasts until the history changes.
struct jit_finding jit_history_find(const struct jit_history *history, uint64_t address,
                                    struct time_bounds moment);
