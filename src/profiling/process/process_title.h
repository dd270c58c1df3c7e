// What a process is called in a trace. Servers rewrite their arguments to show what they are doing,
// and the kernel announces none of that. So the title is read again now and then, and the process
// is called by the words with which all its titles start. All zeros is an unknown title.
#pragma once

#include "src/base/buffer.h"

struct process;
struct process_context;

struct process_title {
  struct buffer words;  // As in a command line. Empty while the process's own stands.
  bool is_from_start;   // The arguments of an exec or of the parent, which a first title replaces.
  bool is_corrected;    // The words also hold for the time since that title.
  bool is_stale;        // The command line has been read anew, and differs.
  uint32_t samples_since_read, equal_reads;
  uint64_t read_at_ns;
};

void process_title_reset(struct process_title *title);

// For each sample that is written. A change makes the process due for naming.
void process_title_follow(struct process *process, struct process_context *context,
                          uint64_t time_ns);
