// What the hooks of kernel/waits.bpf.c keep for each thread, and tell the capture in a receipt.
#pragma once

#include <linux/types.h>

// A thread that switches often has only some of its waits kept: each part of a wait that is this
// long, and of the shorter ones one for each such span that they add up to.
enum { WAIT_UNIT_NS = 1000 * 1000 };
enum { MAX_WATCHED_THREADS = 32 * 1024 };

enum {
  NOTE_BEGINS = 1,  // The receipt has the stack of the wait.
  NOTE_ENDS = 2,
  NOTE_WAKES = 4,  // It has the stack of the thread that ends the wait.
};

struct wait_state {
  __u8 is_preempted, is_interruptible;
  __u8 waker;  // A waker_kind.
  __u8 came_by_network;
  __u8 is_one_of_many;  // Then the next two say which of its parts are kept.
  __u8 keeps_blocked, keeps_queued;
  __u8 lacks_sample;
};

struct wait_note {
  __u16 kinds;
  __u16 descriptor_mode;
  __u32 tid;   // Of the thread that waits.
  __s32 call;  // -1 outside any, and -2 if the thread has no user side.
  __u32 arguments[3];
  struct wait_state state;
  __u64 awake_ns, blocked_ns, queued_ns;
  __u64 ended_ago_ns;
};

// Times are on the monotonic clock.
struct watched_thread {
  struct wait_state state;
  __u64 waits_since_ns;  // Zero while it runs.
  __u64 woken_at_ns;
  __u64 awake_since_ns;
  __u64 busy_until_ns;  // Each switch moves this on, and time catches up with it.
  __u64 frame_pointer;
  __u32 blocked_left_ns, queued_left_ns;  // Until the next short part is kept.
};

// What a CPU is doing in the kernel, as far as it may end a wait.
struct wait_context {
  __u8 is_in_timer;
  __u8 soft_interrupt_plus_one;
  __u8 has_sent_packet;  // To this machine itself, which takes it in on the sender's time.
  __u8 owes_sample;      // Of the thread that has just got the CPU.
  __u64 scratch;
};
