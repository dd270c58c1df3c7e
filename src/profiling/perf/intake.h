// The sink of an instance's capture. It applies changes to the process table, decides what becomes
// of each sample, and puts jobs and entries into the unwind queue. It belongs to the loop thread.
#pragma once

#include "src/profiling/perf/entries.h"
#include "src/profiling/perf/event_config.h"
#include "src/profiling/perf/runtime_search.h"

// The latest sample out of scope on a CPU, which is written only if one in scope follows.
struct held_sample {
  uint64_t time_ns;  // Zero if none is held.
  pid_t pid;
  pid_t tid;
  enum cpu_mode cpu_mode;
  uint64_t count;
};

struct intake {
  struct capture_sink sink;
  struct instance *instance;
  const struct capture_config *config;
  struct capture *capture;  // Set by the caller, once the capture is open.
  struct process_table processes;
  struct runtime_search runtimes;
  VECTOR(struct held_sample) held;  // By CPU.
  uint64_t changes_lost_until_ns;   // Zero unless changes before this time may be missing.
  bool has_noted_full_chain;
  bool has_noted_false_exit;
  // Threads whose return to a CPU is awaited. If a thread's stack came from /proc, its value is the
  // time by which that was read, and otherwise 1.
  struct hash_map blocked;
  bool has_lost_samples;
  uint64_t ended_at_ns;  // The caller sets it when sampling has ended.
  uint64_t ended_parts;
};

void intake_init(struct intake *intake, struct instance *instance, struct event_config *config);

// Begins a wait at the sample's time, unless the capture has shown one for the thread. The wait is
// withdrawn if the capture goes on to show that the thread ran before `read_at_ns`.
void intake_add_earlier_wait(struct intake *intake, struct sample *sample, uint64_t read_at_ns);

// Writes a thread's name again, in place of the one that its earlier samples have had.
void intake_correct_name(struct intake *intake, struct thread *thread);

// What is taken in from now on goes to a new trace, which needs the names of the threads again.
void intake_start_part(struct intake *intake, uint64_t time_ns);
void intake_deinit(struct intake *intake);
