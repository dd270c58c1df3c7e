// A process between tperf and its command, which adopts the command's orphans. tperf is never a
// subreaper itself, since its helpers are its children too.
//
// The capture by stopping puts its tracer between the reaper and the command, since Yama lets a
// process trace only its own descendants. If the tracer is killed, the reaper adopts the command,
// and so still learns how that ends.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// The record lies in memory that tperf, the reaper and the tracer share.
struct reaper_record {
  pid_t command, tracer;
  int command_status;  // As from wait(). Negative until the command has ended.
  uint64_t tracer_cpu_ns;
};

struct reaper_job {
  struct reaper_record *record;
  // Runs in the command's process, and does not return.
  void (*run_command)(const void *context);
  const void *context;
  int start_socket;   // Takes the command's pid, or a negated errno.
  int tracer_socket;  // Negative for no tracer.
  bool awaits_descendants;
};

// Null on failure, with errno set. The caller unmaps it.
struct reaper_record *reaper_record_create(void);

// For a new child of tperf, which exits when the command has ended, or else its last descendant.
_Noreturn void reaper_run(const struct reaper_job *job);
