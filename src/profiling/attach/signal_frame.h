// The frame of a signal handler, from which a thread can restore itself by rt_sigreturn. Each CPU
// implements this in one file.
#pragma once

#include "src/base/buffer.h"
#include "src/profiling/capture/ptrace/tracer/machine.h"

// The code that makes that call, and a part of the name of a mapping which has it.
extern const struct buffer signal_frame_return_code;
extern const char signal_frame_return_home[];

// The registers beside the general ones.
struct saved_state {
  struct buffer bytes;
  uint64_t mask;  // Of blocked signals.
};

// False if a frame of ours could not restore them. `is_in_call` tells of a system call.
bool signal_frame_save(pid_t tid, bool is_in_call, struct saved_state *state);
void signal_frame_restore(pid_t tid, const struct saved_state *state);

// Makes a frame that ends below `top`, and returns the address of its first byte.
uint64_t signal_frame_make(const struct machine *machine, const struct saved_state *state,
                           uint64_t top, uint64_t return_code, struct buffer *frame);

// Puts the thread at the code that returns from the frame, or at a function that returns to it.
void signal_frame_go_to_return(struct machine *machine, uint64_t frame, uint64_t return_code);
void signal_frame_go_to_function(struct machine *machine, uint64_t frame, uint64_t return_code,
                                 uint64_t function);

// For a thread whose next step is a call: moves it behind that, where the kernel's entry has it.
// Returns whether the kernel keeps the rest of a time-out, for restart_syscall.
bool signal_frame_enter_call(struct machine *machine, const struct system_call *call);
