// What the capture by stopping and its tracer, which is another process, send over their stream.
#pragma once

#include "src/profiling/arch/stack.h"
#include "src/profiling/process/proc_text.h"
#include "src/profiling/unwind/runtime_data.h"
#include "src/profiling/waits/wait_ending.h"
#include "src/profiling/waits/wait_facts.h"

// The only argument of a tracer that is no command's parent. Its socket is its standard input.
#define TRACER_ARGUMENT "--tracer"

struct tracer_settings {
  uint64_t period_ns;
  int32_t clock;
  uint32_t stack_bytes;  // Zero if unset.
  pid_t last_pid;        // As in traced_targets.
  bool takes_running;
  bool takes_waiting;
  bool takes_descendants;  // Those that start from now on.
  bool takes_one_sample;   // Of each thread.
  bool is_beside_events;   // See tracer/handover.h.
};

enum order_kind {
  ORDER_SETTINGS,  // It comes first.
  ORDER_TARGET,
  ORDER_BEGIN,
  ORDER_RUNTIME,
  ORDER_TAKE,
  ORDER_RELEASE,
  ORDER_FLUSH,  // It is answered with a REPORT_FLUSHED.
  ORDER_END,
};

struct tracer_order {
  enum order_kind kind;
  pid_t pid;
  uint64_t handover;  // The number of an ORDER_TAKE.
  struct tracer_settings settings;
  uint64_t vdso;  // The processes that have it there have this layout.
  struct runtime_layout layout;
};

enum report_kind {
  REPORT_FORKED,
  REPORT_RAN_EXEC,
  REPORT_RENAMED,
  REPORT_MAPPED,  // The text is the path.
  REPORT_EXITED,
  REPORT_SAMPLE,  // The text is the stack, any parked one, and then a runtime's copy.
  REPORT_RESUMED,
  REPORT_LOST,  // Periods, for which we were not read in time.
  REPORT_NOTE,
  REPORT_TAKEN,      // This and the next two are of a handover.
  REPORT_REFUSED,    // The text says why.
  REPORT_FORGOTTEN,  // The process has ended, or was released.
  REPORT_FLUSHED,
  REPORT_ALL_SAMPLED,  // Each thread has had its one sample.
  REPORT_FINISHED,     // A tracer that goes without this was killed.
};

// Another stack that holds callers, as in a scattered_stack.
struct reported_parked_stack {
  uint64_t pc, link, sp;
  uint32_t bytes;
  bool is_cut;
};

struct reported_sample {
  uint32_t cpu;
  uint32_t running_periods;  // How many periods of CPU time it stands for.
  uint32_t stack_bytes;
  uint32_t runtime;          // Whose copy follows the stack.
  uint64_t queued_ns;        // How much waiting for a CPU it stands for.
  uint64_t earlier_wait_ns;  // Waiting that has no sample yet, and that this one stands for.
  uint64_t awake_ns;         // This and the next are as in a sample.
  struct wait_facts wait;
  bool begins_wait;
  bool is_in_call;
  bool is_copy_full;
  bool is_32_bit;
  enum stack_end why_no_stack;  // As in a sample. With a reason, there are no registers.
  struct registers registers;
  struct reported_parked_stack parked;
};

struct reported_resumption {
  uint64_t ago_ns;
  struct wait_ending wait;
};

// A text follows it, with a terminator and padding to 8 bytes.
struct tracer_report {
  enum report_kind kind;
  uint32_t text_bytes;
  uint64_t time_ns;  // On the clock of the settings.
  pid_t pid;
  pid_t tid;
  union {
    pid_t parent;
    uint64_t earliest_ns;  // Of an exec, on the same clock.
    uint64_t count;
    uint64_t handover;
    struct mapping_report mapping;
    struct reported_sample sample;
    struct reported_resumption resumption;
  };
};

static inline size_t tracer_report_bytes(size_t text_bytes) {
  return sizeof(struct tracer_report) + (text_bytes / 8 + 1) * 8;
}
