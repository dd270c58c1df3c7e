// The capture's side of kernel/waits.bpf.c: attaches the hooks, and turns their notes into samples
// and changes. It belongs to the loop thread, and all zeros is one with no hooks.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/capture/bpf/program.h"
#include "src/profiling/capture/capture.h"

struct wait_hooks {
  struct bpf_object *object;
  VECTOR(struct bpf_link *) links;
  int threads;               // The map, which the object owns.
  struct hash_map reported;  // The threads whose present wait has been begun from /proc.
};

// Needs a close whether or not it succeeds.
bool wait_hooks_open(struct wait_hooks *hooks, const struct bpf_sampler *sampler,
                     struct error *error);
void wait_hooks_close(struct wait_hooks *hooks);

// Hands what a receipt says to the sink. The sample has that receipt's stack.
enum sample_verdict wait_hooks_hand_over(struct wait_hooks *hooks, const struct wait_note *note,
                                         struct sample *sample, struct capture_sink *sink);

// These two serve a stack_copier's operations of like names.
bool wait_hooks_watch_thread(const struct wait_hooks *hooks, pid_t tid);
void wait_hooks_report_open(struct wait_hooks *hooks, clockid_t clock, uint64_t read_until_ns,
                            struct capture_sink *sink);
