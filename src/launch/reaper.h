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

// Makes a new child of tperf the reaper, which exits when the command has ended, or else its last
// descendant. It returns only in the process that is to run the command. `start_socket` takes that
// one's pid, or a negated errno. `tracer_socket` is negative for no tracer.
void reaper_start(struct reaper_record *record, int start_socket, int tracer_socket,
                  bool awaits_descendants);
