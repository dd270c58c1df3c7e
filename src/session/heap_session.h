// A session of one android.heapprofd source, for a command or running processes, and their
// descendants.
#pragma once

#include "src/launch/preload.h"
#include "src/profiling/memory/instance.h"
#include "src/session/attachments.h"
#include "src/session/session.h"

struct heap_session {
  // The caller sets these, but for the config's targets and ring, and zeroes the rest:
  struct session base;
  struct heap_config config;
  struct attachments attachments;  // It has no pids if there is a command.

  struct preload preload;
  struct heap_context context;
  bool has_missed_descendants;  // Whether the command exited by itself, and left some running.
};

// As session_run.
int heap_session_run(struct heap_session *heap);
