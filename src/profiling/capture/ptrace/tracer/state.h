// The state of the tracer, which is a process with one thread and so may wait for whatever it
// reads. A "tick" comes once a period, and looks at each thread in /proc. A "stop" holds a thread
// for one sample, and a "visit" is a sleep on a thread's own CPU: see visits.h.
#pragma once

#include <sched.h>

#include "src/base/buffer.h"
#include "src/base/clock.h"
#include "src/base/hash_map.h"
#include "src/base/vector.h"
#include "src/profiling/capture/ptrace/messages.h"
#include "src/profiling/capture/ptrace/tracer/machine.h"
#include "src/profiling/runtimes/copier.h"

// A thread or a process that has not run for so long gets less of our attention.
#define IDLE_AFTER_NS (200 * NS_PER_MS)

// A thread's file "schedstat". While the thread runs, it may lag by a tick of the kernel.
struct schedule {
  uint64_t cpu_ns;
  uint64_t queued_ns;  // Waiting for a CPU. This lags until the thread has one.
  uint64_t turns;      // How often it has been given a CPU.
};

// How often a thread has left a CPU.
struct switches {
  uint32_t sleeps;  // Our stops are among them.
  uint32_t preemptions;
};

// For task_files.c: what we found when we last asked whether a thread was on a CPU.
struct run_state_record {
  struct schedule schedule;
  struct switches switches;
  int32_t uncounted_turns;
  bool is_on_cpu;
  bool is_likely_preempted;  // Rather than asleep, when it last left a CPU.
};

// How we came upon a thread that was running, which says how far we can trust the place of its
// stop.
enum meeting {
  NOT_MET,
  MET_EXACTLY,       // Our timer took its CPU at once.
  MET_LATE,          // It has just lost its CPU, but may have given that up itself, in a call.
  MET_IN_QUEUE,      // It waits for a CPU, and the sample is for that wait.
  MET_ON_OTHER_CPU,  // It is on another CPU, and stops early if it comes out of a call meanwhile.
};

// For weights.c. A sample rounds the time that it takes to periods, so a debt may be negative.
struct owed_time {
  int64_t cpu_ns;
  int64_t queued_ns;         // For a CPU that was taken from it.
  int64_t kernel_credit_ns;  // What the kernel has counted as its own, less the samples in calls.
  uint64_t kernel_cpu_ns;    // That count, when we last read it.
  uint64_t paid_periods, payments;
  uint64_t due_from_ns;       // When it is owed its next sample, if it runs all the time.
  uint32_t looks_since_paid;  // The looks that found it to have run.
};

// For waits.c.
struct wait_account {
  uint64_t updated_at_ns;    // Zero before the first update.
  struct schedule schedule;  // This and the next are as of that update.
  struct switches switches;
  uint32_t stops;  // How often we have stopped it since that update.
  uint64_t held_ns;
  uint64_t awake_since_ns;  // The first update since which it has not slept. Zero if unknown.
  bool has_slept;           // Between the last two updates.
  bool was_waiting;         // Or woken, and yet to run.
  // Since the thread was last seen blocked: the time that it did not run, which is exact only when
  // it is blocked again, and the length of the intervals in which it is known to have slept.
  int64_t unsettled_ns, possible_ns;
  uint32_t unsettled_count;  // The waits that have begun since then.
  int64_t latest_ns;         // The likely share of the last of them.
  // Waits that no sample stands for yet:
  uint32_t unseen_count;
  uint64_t unseen_ns;
  bool was_seen_blocked, has_had_fragile_wait;  // See call_kinds.h.
  uint32_t failed_copies;
  uint64_t opened_in_tick;  // Of a wait whose end we have yet to report. Zero if there is none.
};

// For stops.c.
struct stop_state {
  bool is_awaited;
  bool is_companion;  // In the joint stop that is about to begin. See hazards.h.
  enum meeting meeting;
  uint64_t asked_at_ns, held_ns;
  struct schedule schedule_when_asked;
  struct schedule schedule_when_stopped;
  bool is_followed;              // Whether we trace it through a call that it makes again.
  bool is_inside_call;           // Whether it has entered that call.
  struct machine followed;       // Its registers during that call.
  struct machine last_given_up;  // See cut_call.h.
  // For a call that signals keep cutting while we follow it: CPU time that it gets without us.
  uint64_t spared_ns, spared_until_cpu_ns;
};

struct traced_thread {
  pid_t tid;
  struct traced_process *process;
  int schedule_file, stat_file;  // Negative unless they are kept open.
  struct schedule schedule;      // These two are as we last read them.
  uint32_t cpu;
  struct run_state_record run_state;
  uint64_t ran_at_ns;  // When it was last seen to have run.
  uint64_t looked_in_tick;
  char name[THREAD_NAME_BYTES];
  uint64_t thread_pointer;  // Zero until a stop has shown it.
  struct owed_time owed;
  struct wait_account waits;
  struct stop_state stop;
  uint64_t cpu_ns_when_blocked;  // At the last look that found it so.
  uint64_t needs_visits_until_cpu_ns;
  uint64_t exposed_until_cpu_ns, exposure_ns;  // See hazards.h.
  bool is_visited;
  bool is_real_time;
  bool is_settled;  // Whether it was blocked at the last look, and needs no other until it has run.
  bool was_sampled;
  bool has_ended;
};

struct traced_process {
  pid_t pid;
  pid_t parent;
  clockid_t cpu_clock;
  uint64_t cpu_ns, ran_at_ns;  // That clock at the last tick, and when it last changed.
  uint64_t sampled_ns;         // What its samples stand for, and its time from before we began.
  bool is_idle;                // Whether that is long ago, and all its threads are settled.
  VECTOR(struct traced_thread *) threads;
  uint64_t ended_threads_ns;  // At most the CPU time of the threads that have ended.
  uint64_t reaped_cpu_ns;     // Of its children, when we last read that.
  size_t next_idle_thread;
  pid_t own_tracer;  // A child that may be about to trace it, or zero.
  uint64_t own_tracer_found_at_ns;
  bool may_check_for_leaks;
  uint64_t searched_at_ns;  // When we last looked for a thread in a fragile wait.
  bool has_had_fragile_wait;
  bool is_announced;
  uint64_t handover;  // This and the next are for handover.h.
  bool is_released;
  // Of its present program:
  int memory;                   // Negative unless it is open.
  int32_t vain_stack_searches;  // For a runtime's own stacks. Negative once one was found.
  uint64_t stack_hint;          // As in a runtime_stack.
  uint64_t first_stack_pointer;
  uint64_t serial;
  bool is_fork;  // Whether that is still its parent's.
  uint64_t vdso;
  struct hash_map mappings;  // The hashes of those that we have reported.
  uint64_t mapped_bytes;
  uint64_t mappings_read_at_ns, mappings_cost_ns;
};

// A number that the kernel has given out, to a task that has ended or is not yet in /proc.
struct unseen_pid {
  pid_t pid;
  uint64_t since_tick, since_ns;
};

// For visits.c.
struct visits {
  VECTOR(struct traced_thread *) threads;
  cpu_set_t allowed_cpus, wanted_cpus, tick_cpus, bound_cpus;
  bool has_runners;  // Whether ticks have threads to stop.
  bool is_visiting;
  int schedule_file, details_file;
  struct schedule schedule_before_sleep;
  unsigned short random[3];
  uint64_t yields_until_ns;
  // Of our present turn on a CPU:
  bool is_on_time;
  uint64_t turn_began_ns;  // On the scheduler's clock. Zero until we need it.
};

// For stops.c: the threads of one process that are let go together.
struct joint_stop {
  pid_t pid;         // Zero if there is none.
  pid_t own_tracer;  // One that it started as the stop began, or zero.
  uint64_t began_at_ns;
  VECTOR(pid_t) held;
};

// Times are on the clock of the settings.
struct tracer {
  struct tracer_settings settings;
  pid_t command;                              // Our child, or zero.
  int *command_status;                        // As from waitpid. Negative until it has ended.
  uint64_t now_ns, interval_ns, tick;         // All three are of the last tick.
  VECTOR(struct traced_process *) processes;  // A parent comes before its children.
  struct hash_map processes_by_pid, threads;
  pid_t last_pid;
  VECTOR(struct unseen_pid) unseen_pids;
  uint64_t last_check_ns;  // How long it took to read that last number.
  int last_pid_file, highest_kept_fd;
  bool is_short_of_descriptors;
  int64_t total_cpu_ns;  // Of all the targets, when it was last counted.
  uint64_t counted_in_tick;
  int64_t claimed_cpu_ns;  // The part that samples stand for, or that threads are owed.
  uint64_t last_serial;
  struct visits visits;

  struct hash_map cut_calls, second_execs;  // By thread.
  size_t awaited_count, followed_count;
  struct joint_stop joint_stop;
  struct hash_map refused_names;  // The hashes of those that have had their note.
  struct runtime_copier copier;
  uint64_t undone_copies;

  struct buffer reports;  // Not yet sent.
  // Whether they hold a change, which is best known while its process lives, or anything that must
  // find its place among perf's records.
  bool is_urgent;
  uint64_t lost_periods;
  struct buffer scratch;
};

static inline uint64_t tracer_clock_ns(const struct tracer *tracer) {
  return clock_ns(tracer->settings.clock);
}

// For a thread that has ended. What it was still owed is left for others to claim.
static inline void tracer_give_back_time(struct tracer *tracer, struct traced_thread *thread) {
  tracer->claimed_cpu_ns -= thread->owed.cpu_ns;
  thread->owed.cpu_ns = 0;
}

static inline bool tracer_is_tracing(const struct tracer *tracer,
                                     const struct traced_thread *thread) {
  return thread->stop.is_awaited || thread->stop.is_followed ||
         hash_map_get(&tracer->cut_calls, thread->tid);
}

// Appends a report, with `text_bytes` of the text.
void tracer_report(struct tracer *tracer, struct tracer_report report, const void *text);

static inline void tracer_report_text(struct tracer *tracer, struct tracer_report report,
                                      const char *text) {
  report.text_bytes = strlen(text);
  tracer_report(tracer, report, text);
}

// Whether the capture is so far behind that further samples must be dropped.
static inline bool tracer_is_full(const struct tracer *tracer) {
  return tracer->reports.size >= 32 * MIB;
}
