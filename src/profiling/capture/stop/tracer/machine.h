// The registers of a thread that we have stopped, and the system call that it is returning from.
// Each CPU implements this in one file.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include "src/profiling/unwind/stack.h"

struct machine {
  struct user_regs_struct registers;
  uint64_t thread_pointer;
  bool is_32_bit;
};

struct system_call {
  int64_t number;
  uint64_t arguments[6];
  int64_t result;
};

bool machine_read(pid_t tid, struct machine *machine);
void machine_write(pid_t tid, const struct machine *machine);
void machine_take_registers(const struct machine *machine, struct registers *registers);

// `memory` is the process's file of that name. Whether the thread stands where a call returns.
bool machine_is_after_call(const struct machine *machine, int memory);
// For such a thread. False unless this is surely the call's own return, and not that of a signal
// handler which interrupted it.
bool machine_find_call(pid_t tid, const struct machine *machine, int memory,
                       struct system_call *call);

// These change a machine that is after a call. The first has it make the same call again.
void machine_repeat_call(struct machine *machine, const struct system_call *call);
void machine_make_call(struct machine *machine, const struct system_call *call);
void machine_set_result(struct machine *machine, int64_t result);
int64_t machine_result(const struct machine *machine);
