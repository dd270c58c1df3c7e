// Attaches to the processes of `tperf heap -p`, and to their descendants as those appear. It
// belongs to the loop thread, which leaves the later ones to another.
#pragma once

#include "src/profiling/attach/attach.h"
#include "src/profiling/memory/registry.h"
#include "src/profiling/process/family.h"

struct attachments {
  // The caller sets these, and zeroes the rest:
  pid_vector pids;
  bool leaves_out_descendants;

  struct library_image image;
  struct heap_registry *registry;
  VECTOR(int) files;  // Of `pids`, until the start.
  uv_timer_t *timer;
  struct hash_map tried;  // By pid: a hash of the program that it ran then.
  pid_t last_pid;         // The machine's newest, when we last had nothing left to do.
  uint64_t ticks;
  struct later_attachment *running;
};

// Attaches to each of `pids`, and fails for the first that does not let us.
bool attachments_prepare(struct attachments *attachments, struct error *error);
bool attachments_start(struct attachments *attachments, struct heap_registry *registry,
                       struct error *error);
void attachments_end(struct attachments *attachments);
void attachments_deinit(struct attachments *attachments);
