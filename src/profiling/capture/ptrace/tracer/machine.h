// The registers of a thread that we have stopped, and the system call that it is returning from.
// Each CPU implements this in one file.
#pragma once

#include <errno.h>
#include <signal.h>
#include <sys/types.h>
#include <sys/user.h>

#include "src/profiling/arch/stack.h"

// The first and the last of the results that the kernel uses within itself to repeat a call.
enum { ERESTARTSYS = 512, ERESTART_RESTARTBLOCK = 516 };

// What code may keep below its stack pointer. Like a signal handler, we use only what is further
// down.
enum { RED_ZONE_BYTES = 128 };

struct machine {
  struct user_regs_struct registers;
  uint64_t thread_pointer;
  bool is_32_bit;
};

struct system_call {
  int64_t number;  // As in a 64-bit program. Negative for a 32-bit call that we do not tell apart.
  uint64_t arguments[6];
  int64_t result;
};

bool machine_read(pid_t tid, struct machine *machine);
void machine_write(pid_t tid, const struct machine *machine);
void machine_take_registers(const struct machine *machine, struct registers *registers);

// `memory` is the process's file of that name. Whether the thread stands where a call returns.
bool machine_is_after_call(const struct machine *machine, int memory);
// For such a thread. The first argument is right only if the origin is the call.
bool machine_find_call(pid_t tid, const struct machine *machine, struct system_call *call);

// Whether the thread's next step is to make a call, as it is after the kernel or we have decided to
// repeat one. The call has no result.
bool machine_find_next_call(const struct machine *machine, int memory, struct system_call *call);

// For a thread that has stopped at the entry of a call: has it make another in its place.
void machine_replace_call(pid_t tid, const struct machine *machine, const struct system_call *call);

// How it came to stand there: out of the call, or back from the handler of a signal that cut it.
enum origin { ORIGIN_CALL, ORIGIN_HANDLER, ORIGIN_CALL_OR_SIGNAL_STACK };
// The last is the answer only while `signal_stack` is null.
enum origin machine_find_origin(const struct machine *machine, int memory,
                                const stack_t *signal_stack);

// Has the thread make the same call again. If a signal is pending whose handler may run first, the
// call may keep its EINTR instead, and does if the handler runs.
void machine_repeat_call(pid_t tid, const struct machine *machine, const struct system_call *call,
                         bool may_handler_run);

// These change a machine that is after a call.
void machine_make_call(struct machine *machine, const struct system_call *call);
void machine_set_result(struct machine *machine, int64_t result);
int64_t machine_result(const struct machine *machine);

static inline uint64_t machine_stack_pointer(const struct machine *machine) {
  struct registers registers;
  machine_take_registers(machine, &registers);
  return registers.values[REGISTER_SP];
}

// Whether a result is one of the codes that have the kernel repeat a call.
static inline bool machine_is_restart(int64_t result) {
  return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
}

static inline bool machine_is_interruption(int64_t result) {
  return result == -EINTR || machine_is_restart(result);
}
