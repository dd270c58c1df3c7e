#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "src/base/macros.h"
#include "src/profiling/arch/cpu.h"
#include "src/profiling/capture/ptrace/tracer/machine.h"

enum { CODE_SEGMENT_32 = 0x23, CALL_BYTES = 2, ERESTARTNOHAND = 514 };

// The calls of a 32-bit program that we tell apart, or have it make.
static const struct {
  int number, number_32;
} calls_32[] = {{SYS_close, 6},   {SYS_execve, 11},     {SYS_ioctl, 54},
                {SYS_prctl, 172}, {SYS_fallocate, 324}, {SYS_bpf, 357}};

static int64_t number_from_32(int64_t number_32) {
  for (size_t i = 0; i < COUNT_OF(calls_32); i++)
    if (calls_32[i].number_32 == number_32) return calls_32[i].number;
  return -1;
}

static int64_t number_to_32(int64_t number) {
  for (size_t i = 0; i < COUNT_OF(calls_32); i++)
    if (calls_32[i].number == number) return calls_32[i].number_32;
  return -1;
}

static unsigned long long *argument_at(struct machine *machine, int index) {
  struct user_regs_struct *r = &machine->registers;
  unsigned long long *places[] = {&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9};
  unsigned long long *places_32[] = {&r->rbx, &r->rcx, &r->rdx, &r->rsi, &r->rdi, &r->rbp};
  return (machine->is_32_bit ? places_32 : places)[index];
}

static struct system_call call_of(struct machine machine) {
  int64_t number = (int64_t)machine.registers.orig_rax;
  struct system_call call = {machine.is_32_bit ? number_from_32(number) : number,
                             .result = machine_result(&machine)};
  for (int i = 0; i < 6; i++) call.arguments[i] = *argument_at(&machine, i);
  return call;
}

// Returns the call's number in that program.
static int64_t put_arguments(struct machine *machine, const struct system_call *call) {
  for (int i = 0; i < 6; i++) *argument_at(machine, i) = call->arguments[i];
  return machine->is_32_bit ? number_to_32(call->number) : call->number;
}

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
bool machine_is_after_call(const struct machine *machine, int memory UNUSED) {
  return (int32_t)machine->registers.orig_rax >= 0;
}

bool machine_find_call(pid_t tid UNUSED, const struct machine *machine, struct system_call *call) {
  *call = call_of(*machine);
  return true;
}

bool machine_find_next_call(const struct machine *machine, int memory, struct system_call *call) {
  *call = call_of(*machine);
  return machine_is_after_call(machine, memory) && machine_is_restart(call->result);
}

void machine_replace_call(pid_t tid, const struct machine *machine,
                          const struct system_call *call) {
  struct machine changed = *machine;
  changed.registers.orig_rax = put_arguments(&changed, call);
  machine_write(tid, &changed);
}

// After a handler, the thread does not count as after a call.
enum origin machine_find_origin(const struct machine *machine UNUSED, int memory UNUSED,
                                const stack_t *signal_stack UNUSED) {
  return ORIGIN_CALL;
}

// The kernel repeats it on its way out, unless a signal handler runs first.
void machine_repeat_call(pid_t tid, const struct machine *machine,
                         const struct system_call *call UNUSED, bool may_handler_run UNUSED) {
  struct machine changed = *machine;
  machine_set_result(&changed, -ERESTARTNOHAND);
  machine_write(tid, &changed);
}

void machine_make_call(struct machine *machine, const struct system_call *call) {
  struct user_regs_struct *r = &machine->registers;
  r->rax = put_arguments(machine, call);
  r->orig_rax = -1;
  r->rip -= CALL_BYTES;
}

void machine_set_result(struct machine *machine, int64_t result) {
  machine->registers.rax = result;
}

int64_t machine_result(const struct machine *machine) {
  return machine->is_32_bit ? (int32_t)machine->registers.rax : (int64_t)machine->registers.rax;
}
