#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "src/profiling/capture/stop/tracer/machine.h"
#include "src/profiling/unwind/cpu.h"

enum { CODE_SEGMENT_32 = 0x23, CLOSE_32 = 6, CALL_BYTES = 2, ERESTARTNOHAND = 514 };

bool machine_read(pid_t tid, struct machine *machine) {
  if (ptrace(PTRACE_GETREGS, tid, 0, &machine->registers)) return false;
  machine->thread_pointer = machine->registers.fs_base;
  machine->is_32_bit = machine->registers.cs == CODE_SEGMENT_32;
  return true;
}

void machine_write(pid_t tid, const struct machine *machine) {
  ptrace(PTRACE_SETREGS, tid, 0, &machine->registers);
}

void machine_take_registers(const struct machine *machine, struct registers *registers) {
  const struct user_regs_struct *r = &machine->registers;
  const uint64_t in_perf_order[] = {r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi,
                                    r->rbp, r->rsp, r->rip, r->r8,  r->r9,  r->r10,
                                    r->r11, r->r12, r->r13, r->r14, r->r15};
  cpu_read_perf_registers(in_perf_order, registers);
}

// The kernel sets this to -1 for an interrupt, and when a signal handler returns.
bool machine_is_after_call(const struct machine *machine, int memory) {
  (void)memory;
  return (int32_t)machine->registers.orig_rax >= 0;
}

// A 32-bit call has other numbers, and we tell only close() from the rest.
bool machine_find_call(pid_t tid, const struct machine *machine, struct system_call *call) {
  const struct user_regs_struct *r = &machine->registers;
  (void)tid;
  *call = (struct system_call){(int64_t)r->orig_rax,
                               {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9},
                               machine_result(machine)};
  if (machine->is_32_bit) call->number = call->number == CLOSE_32 ? SYS_close : -1;
  return true;
}

// After a handler, the thread does not count as after a call.
enum origin machine_find_origin(const struct machine *machine, int memory,
                                const stack_t *signal_stack) {
  (void)machine, (void)memory, (void)signal_stack;
  return ORIGIN_CALL;
}

// The kernel repeats it on its way out, unless a signal handler runs first.
void machine_repeat_call(pid_t tid, const struct machine *machine, const struct system_call *call,
                         bool may_handler_run) {
  struct machine changed = *machine;
  (void)call, (void)may_handler_run;
  machine_set_result(&changed, -ERESTARTNOHAND);
  machine_write(tid, &changed);
}

void machine_make_call(struct machine *machine, const struct system_call *call) {
  struct user_regs_struct *r = &machine->registers;
  unsigned long long *places[] = {&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9};
  for (int i = 0; i < 6; i++) *places[i] = call->arguments[i];
  r->rax = call->number;
  r->orig_rax = -1;
  r->rip -= CALL_BYTES;
}

void machine_set_result(struct machine *machine, int64_t result) {
  machine->registers.rax = result;
}

int64_t machine_result(const struct machine *machine) {
  return machine->is_32_bit ? (int32_t)machine->registers.rax : (int64_t)machine->registers.rax;
}
