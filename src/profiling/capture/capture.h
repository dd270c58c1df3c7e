// A source of samples, and of the changes to tasks that are needed to understand them. It hands
// both to a sink, in the order of time. Each way to capture is a folder beside this file. Captures
// belong to the loop thread.
#pragma once

#include "protos/config.pb-c.h"
#include "src/base/clock.h"
#include "src/profiling/capture/event_spec.h"
#include "src/profiling/common/sample.h"
#include "src/profiling/common/trace_notes.h"
#include "src/profiling/process/process_table.h"
#include "src/profiling/unwind/runtime_findings.h"

// The timebase and its followers. A PMU has far fewer counters.
enum { MAX_EVENTS = 64 };

struct task_id {
  pid_t pid, tid;
};

// Threads to follow, with their descendants. With none, whole CPUs are sampled.
struct task_targets {
  struct pid_list threads;
  bool starts_at_exec;
  bool sees_only_user_time;  // Whether we may not sample them inside the kernel.
  // If the threads are of running processes: those, and the ones whose descendants are wanted too.
  struct pid_list processes;
  struct pid_list parents;
};

// The processes that the capture by stopping follows. There are none if the scope is of another
// kind.
struct traced_targets {
  struct pid_list pids;
  bool takes_descendants;
  pid_t last_pid;     // The newest task when the descendants were listed among `pids`, or zero.
  int parent_socket;  // To a tracer that is the target's parent. Zero if there is none.
  // Unless this is null, each thread gets one sample, and then it is called.
  void (*on_all_sampled)(void *context);
  void *context;
};

enum capture_method { CAPTURE_UNSET, CAPTURE_AUTO, CAPTURE_BPF, CAPTURE_PERF, CAPTURE_STOP };

// What to capture.
struct capture_config {
  VECTOR(struct event_spec) events;  // The timebase first. The capture resolves them.
  // Exactly one of these three is not zero.
  uint64_t frequency;
  uint64_t period;
  uint32_t poll_period_ms;

  enum capture_method method;
  clockid_t clock;
  uint32_t read_period_ms;
  uint32_t bpf_read_period_ms;  // In its place under BPF, unless this is zero.
  uint32_t ring_pages;          // Zero if unset.
  uint32_t stack_bytes;         // Zero if unset.
  bool kernel_frames;
  Pb__UnwindMode user_frames;  // Never UNWIND_UNKNOWN.
  bool off_cpu;                // Waits alone.
  bool wall;                   // Waits beside the samples of a clock.
  bool has_scope;              // Without one, samples are only counters and no changes are needed.
  bool needs_cgroup;
  bool ignores_open_failure;
  const uint32_t *cpus;  // With none, all are sampled.
  size_t cpu_count;
  struct pattern_list cpu_ids;  // How the ids of the Arm CPUs to sample start. With none, any id.
  struct task_targets tasks;
  struct traced_targets traced;
  struct bpf_spare *spare_sampler;  // May be null.
  // Calls error_name_field with the words of the front end that filled this config.
  void (*name_field)(const struct capture_config *config, struct error *error);
};

enum sample_verdict {
  SAMPLE_WANTED,
  SAMPLE_UNWANTED,
  // Also the process's later samples, until it runs an exec, is renamed or changes its cgroup.
  PROCESS_UNWANTED,
};

struct capture_sink {
  // A sample with STACK_OUT_OF_MEMORY gets only a verdict. If it was wanted, the capture reports it
  // as lost.
  enum sample_verdict (*on_sample)(struct capture_sink *sink, struct sample *sample);
  // For a capture that drops the samples of unwanted processes: how many more it has dropped, and
  // the last of them before a sample that it hands over. That one has only ids, a time and a count.
  void (*on_dropped_count)(struct capture_sink *sink, uint64_t count);
  void (*on_dropped_sample)(struct capture_sink *sink, const struct sample *sample);
  // For a process whose samples were lost. False if that cannot be told any more.
  bool (*is_unwanted)(struct capture_sink *sink, pid_t pid);
  // For a config that polls. The sample has only a time, a CPU and counts.
  void (*on_reading)(struct capture_sink *sink, const struct sample *sample);
  void (*on_change)(struct capture_sink *sink, const struct task_change *change);
  // The kernel has loaded code, or with an empty name unloaded it.
  void (*on_kernel_code)(struct capture_sink *sink, uint64_t start, uint64_t size,
                         const char *name);
  // False if the capture must tell of this loss again. With a count of zero, only records of
  // threads that resumed may be missing.
  bool (*on_lost_samples)(struct capture_sink *sink, uint32_t cpu, uint64_t count);
  void (*on_lost_changes)(struct capture_sink *sink);  // Any change so far may be missing.
  // All records from before a pass were handed over. With `is_due`, the batch must not wait for
  // more.
  void (*on_pass)(struct capture_sink *sink, bool is_due);
  void (*on_death)(struct capture_sink *sink);  // The capture has ended before its time.
  // For a thread that is blocked, and whose wait has no sample yet: fills in what /proc tells, but
  // for the time. The stack is in `copy`, and is true only if the thread did not run meanwhile.
  bool (*read_blocked)(struct capture_sink *sink, struct sample *sample, struct buffer *copy);
  uint64_t wanted_changes;  // The sink counts those of processes that may be in scope.
};

// What went missing, beside the samples that the sink was told of.
struct capture_losses {
  uint64_t missed_periods;   // In which the kernel's timer was too slow to take a sample.
  uint64_t skipped_samples;  // While the kernel was busy with another BPF program.
  uint64_t lost_changes;
  uint64_t throttled_ns;
};

// An implementation's own struct starts with this one.
struct capture {
  const struct capture_operations *operations;
  struct capture_sink *sink;
  struct capture_losses losses;
  uint64_t reading_since_ms;  // On the loop's clock. Zero unless a pass is going on.
  uint64_t read_until_ns;     // Of the last pass over perf's rings, on the config's clock.
  // Set by the caller at a stop that is out of time: what is still unread then counts as lost.
  bool is_out_of_time;
};

// A capture reads by itself, in passes that yield to the loop.
struct capture_operations {
  void (*start)(struct capture *capture);
  // May be null. The processes that ran before the start have been read, and searched for runtimes.
  void (*on_targets_known)(struct capture *capture);
  void (*read)(struct capture *capture);  // Starts a pass over everything so far.
  // After a pass: reports the losses that are not reported yet, and brings `losses` up to date.
  void (*flush)(struct capture *capture);
  // As in a process_context.
  bool (*look_ahead)(struct capture *capture, pid_t pid, struct address_space **space);
  // Takes how many bytes a walk needed of a stack whose end was guessed, or how many it had if it
  // was cut. Null for a capture that never guesses.
  void (*adapt_copy_size)(struct capture *capture, pid_t pid, uint32_t bytes, bool was_cut);
  void (*learn_runtimes)(struct capture *capture, const struct runtime_findings *findings);
  void (*upkeep)(struct capture *capture);  // Once a second.
  void (*end_sampling)(struct capture *capture);
  void (*close)(struct capture *capture);
  // May be null. A runtime is likely to be found soon, so the capture can prepare its copier.
  void (*expect_runtime)(struct capture *capture, uint32_t runtime);
  // May be null. A process in scope now runs a runtime that the capture has learnt of. The same
  // process may come again.
  void (*on_runtime_process)(struct capture *capture, pid_t pid, uint32_t runtime);
  // May be null. Has the capture report the end of any wait that a thread was in at the start.
  // False if the thread has run since then.
  bool (*watch_thread)(struct capture *capture, pid_t tid);
};

// Makes an error ready to be shown, if it is about a field. Returns false.
static inline bool capture_config_word_error(const struct capture_config *config,
                                             struct error *error) {
  if (error->field) config->name_field(config, error);
  return false;
}

static inline bool capture_config_copies_stacks(const struct capture_config *config) {
  return config->user_frames == PB__UNWIND_MODE__UNWIND_DWARF ||
         config->user_frames == PB__UNWIND_MODE__UNWIND_FRAME_POINTER;
}

static inline bool capture_config_has_waits(const struct capture_config *config) {
  return config->off_cpu || config->wall;
}

// For a clock.
static inline uint64_t capture_config_period_ns(const struct capture_config *config) {
  return config->frequency ? NS_PER_S / config->frequency : config->period;
}
