// What a tracer knows. It is a process with one thread, so it may wait for whatever it reads.
#pragma once

#include "src/base/buffer.h"
#include "src/base/hash_map.h"
#include "src/base/vector.h"
#include "src/profiling/capture/stop/messages.h"
#include "src/profiling/capture/stop/tracer/machine.h"

// A thread's file "schedstat". While the thread runs, it may lag by a tick of the kernel.
struct schedule {
  uint64_t cpu_ns;
  uint64_t queued_ns;  // Waiting for a CPU.
  uint64_t turns;      // On a CPU.
};

struct traced_thread {
  pid_t tid;
  struct traced_process *process;
  int schedule_file, stat_file;  // Negative unless they are kept open.
  struct schedule schedule;      // At the last look.
  struct schedule schedule_at_stop;
  uint64_t cpu_ns_at_sample;
  uint32_t sleeps, preemptions;  // How often it had left a CPU, when we last read that.
  bool may_be_preempted;         // Rather than asleep, since it last left one.
  uint64_t ran_at_ns;            // When it was last seen to have run.
  uint64_t looked_in_tick;
  char name[THREAD_NAME_BYTES];
  uint64_t thread_pointer;  // Zero until a stop has shown it.
  // Time that no sample stands for yet. A sample rounds it to periods, so it may be negative.
  int64_t owed_cpu_ns, owed_queued_ns, owed_runnable_ns;
  uint64_t missed_wait_ns;       // For the looks that found it waiting, and got no sample.
  struct machine last_given_up;  // See cut_call.h.
  bool is_settled;  // Whether it was blocked at the last look, and needs no other until it has run.
  bool is_waiting;  // Whether we have reported a wait, and not yet its end.
  bool waits_in_epoll;
  bool was_sampled;
  bool is_stopping;
  bool has_ended;
};

struct traced_process {
  pid_t pid;
  pid_t parent;
  clockid_t cpu_clock;
  VECTOR(struct traced_thread *) threads;
  uint64_t ended_threads_ns;  // Their CPU time, or less.
  size_t next_idle_thread;
  bool is_announced;
  bool was_refused;
  // Of its present program:
  int memory;
  uint64_t first_stack_pointer;
  uint64_t serial;
  bool is_fork;  // Whether that is still its parent's.
  uint64_t vdso;
  struct hash_map mappings;  // The hashes of those that we have reported.
  uint64_t mapped_bytes;
  uint64_t mappings_due_ns;
};

// Times are on the clock of the settings.
struct tracer {
  struct tracer_settings settings;
  pid_t command;  // Our child, or zero.
  uint64_t now_ns, interval_ns, tick;
  VECTOR(struct traced_process *) processes;  // A parent comes before its children.
  struct hash_map processes_by_pid, threads;
  pid_t last_pid;
  VECTOR(pid_t) unseen_pids;  // Given out by the last tick, but not in /proc then.
  int last_pid_file, highest_kept_fd;
  int64_t claimed_cpu_ns;  // Of all the targets: what samples stand for, or threads are owed.
  uint64_t claimed_in_tick;
  uint64_t last_serial;

  struct hash_map cut_calls;  // By thread.
  size_t stopping_count;
  struct hash_map pythons;  // Builds, by the address of the vDSO.
  struct python_copier *python;

  struct buffer reports;  // Not yet sent.
  bool is_urgent;  // Whether they hold a change, which is best known while its process lives.
  uint64_t lost_periods;
  struct buffer scratch;
};

// Appends a report, with `text_bytes` of the text.
void tracer_report(struct tracer *tracer, struct tracer_report report, const void *text);

static inline void tracer_report_text(struct tracer *tracer, struct tracer_report report,
                                      const char *text) {
  report.text_bytes = strlen(text);
  tracer_report(tracer, report, text);
}
