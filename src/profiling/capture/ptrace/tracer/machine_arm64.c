#include <elf.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "src/profiling/arch/cpu.h"
#include "src/profiling/capture/ptrace/tracer/machine.h"

#define SVC 0xd4000001
enum { CALL_BYTES = 4, NUMBER_REGISTER = 8, FRAME_REGISTER = 29 };

// Returns how many bytes the set has, or zero.
static size_t exchange(int request, pid_t tid, long set, void *data, size_t bytes) {
  struct iovec span = {data, bytes};
  return ptrace(request, tid, set, &span) ? 0 : span.iov_len;
}

bool machine_read(pid_t tid, struct machine *machine) {
  *machine = (struct machine){0};
  size_t bytes =
      exchange(PTRACE_GETREGSET, tid, NT_PRSTATUS, &machine->registers, sizeof machine->registers);
  machine->is_32_bit = bytes != sizeof machine->registers;
  exchange(PTRACE_GETREGSET, tid, NT_ARM_TLS, &machine->thread_pointer,
           sizeof machine->thread_pointer);
  return bytes;
}

void machine_write(pid_t tid, const struct machine *machine) {
  exchange(PTRACE_SETREGSET, tid, NT_PRSTATUS, (void *)&machine->registers,
           sizeof machine->registers);
}

// The stack pointer and the pc follow the numbered registers, as they do in DWARF.
void machine_take_registers(const struct machine *machine, struct registers *registers) {
  enum { PC_32 = 15 };
  const uint8_t *all = (const uint8_t *)&machine->registers;
  *registers = (struct registers){.valid = REGISTER_BIT(REGISTER_SLOTS) - 1};
  if (machine->is_32_bit) {
    memcpy(&registers->values[REGISTER_PC], all + sizeof(uint32_t) * PC_32, sizeof(uint32_t));
    return;
  }
  for (int slot = 0; slot < REGISTER_SLOTS; slot++)
    memcpy(&registers->values[slot], all + sizeof(uint64_t) * cpu.dwarf_numbers[slot],
           sizeof(uint64_t));
}

static bool has_call_at(const struct machine *machine, int memory, uint64_t address) {
  uint32_t word = 0;
  return !machine->is_32_bit && pread(memory, &word, sizeof word, (off_t)address) > 0 &&
         word == SVC;
}

bool machine_is_after_call(const struct machine *machine, int memory) {
  return has_call_at(machine, memory, machine->registers.pc - CALL_BYTES);
}

// The kernel puts the thread back before a call that it will repeat, and only then stops it.
bool machine_find_next_call(const struct machine *machine, int memory, struct system_call *call) {
  *call = (struct system_call){.number = (int64_t)machine->registers.regs[NUMBER_REGISTER]};
  memcpy(call->arguments, machine->registers.regs, sizeof call->arguments);
  return has_call_at(machine, memory, machine->registers.pc);
}

void machine_replace_call(pid_t tid, const struct machine *machine,
                          const struct system_call *call) {
  struct machine changed = *machine;
  memcpy(changed.registers.regs, call->arguments, sizeof call->arguments);
  machine_write(tid, &changed);
  exchange(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &(int){(int)call->number}, sizeof(int));
}

// The result has replaced the first argument. The kernel still has that, but tells it only at some
// kinds of stop, so for a moment we label this one as seccomp's. Giving the thread its call's
// number back, for /proc to show the argument, makes newer kernels overwrite it with the result.
static bool read_first_argument(pid_t tid, uint64_t *argument) {
  siginfo_t own, label = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
  struct __ptrace_syscall_info info = {0};
  if (ptrace(PTRACE_GETSIGINFO, tid, 0, &own) || ptrace(PTRACE_SETSIGINFO, tid, 0, &label))
    return false;
  ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info);
  ptrace(PTRACE_SETSIGINFO, tid, 0, &own);
  *argument = info.seccomp.args[0];
  return info.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

// A kernel that no longer kept the argument would give the result. But a count of datagrams may
// well equal its descriptor, and then the argument must stay while the result is another.
static bool is_argument_kept(pid_t tid, const struct machine *machine, uint64_t argument) {
  static bool is_proven;
  if (is_proven || argument != machine->registers.regs[0]) return is_proven = true;
  struct machine changed = *machine;
  uint64_t again;
  changed.registers.regs[0]--;
  machine_write(tid, &changed);
  is_proven = read_first_argument(tid, &again) && again == argument;
  machine_write(tid, machine);
  return is_proven;
}

bool machine_find_call(pid_t tid, const struct machine *machine, struct system_call *call) {
  const unsigned long long *x = machine->registers.regs;
  *call = (struct system_call){
      (int64_t)x[NUMBER_REGISTER], {0, x[1], x[2], x[3], x[4], x[5]}, (int64_t)x[0]};
  return read_first_argument(tid, call->arguments) &&
         is_argument_kept(tid, machine, call->arguments[0]);
}

// Whether a handler's frame under `top` would restore just these registers. It begins with x29 and
// x30, which the next function that the thread calls overwrites, and has all of them further down.
static bool has_frame(const struct machine *machine, int memory, uint64_t top) {
  enum { STEP_BYTES = 4096, SAVED_BYTES = offsetof(struct user_regs_struct, pstate) };
  uint64_t record[2];
  uint8_t bytes[STEP_BYTES + SAVED_BYTES];
  top = (top & ~UINT64_C(15)) - sizeof record;
  if (pread(memory, record, sizeof record, (off_t)top) != sizeof record ||
      memcmp(record, &machine->registers.regs[FRAME_REGISTER], sizeof record) != 0)
    return false;
  uint64_t lowest = top - getauxval(AT_MINSIGSTKSZ);
  for (uint64_t at = lowest - lowest % STEP_BYTES; at < top; at += STEP_BYTES) {
    ssize_t size = pread(memory, bytes, sizeof bytes, (off_t)at);
    if (size > 0 && memmem(bytes, size, &machine->registers, SAVED_BYTES)) return true;
  }
  return false;
}

// The kernel shows us no difference between the two, but a handler leaves its frame behind.
enum origin machine_find_origin(const struct machine *machine, int memory,
                                const stack_t *signal_stack) {
  if (!signal_stack)
    return has_frame(machine, memory, machine->registers.sp) ? ORIGIN_HANDLER
                                                             : ORIGIN_CALL_OR_SIGNAL_STACK;
  uint64_t top = (uintptr_t)signal_stack->ss_sp + signal_stack->ss_size;
  return top && has_frame(machine, memory, top) ? ORIGIN_HANDLER : ORIGIN_CALL;
}

// The kernel has already decided not to repeat it, so we put the thread back before the call. That
// includes its own signal mask, or a signal that is meant to end the wait could come ahead of it.
void machine_repeat_call(pid_t tid, const struct machine *machine, const struct system_call *call,
                         bool may_handler_run) {
  struct machine changed = *machine;
  uint64_t mask;
  if (may_handler_run || ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask)) return;
  ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
  machine_make_call(&changed, call);
  machine_write(tid, &changed);
}

void machine_make_call(struct machine *machine, const struct system_call *call) {
  memcpy(machine->registers.regs, call->arguments, sizeof call->arguments);
  machine->registers.regs[NUMBER_REGISTER] = call->number;
  machine->registers.pc -= CALL_BYTES;
}

void machine_set_result(struct machine *machine, int64_t result) {
  machine->registers.regs[0] = result;
}

int64_t machine_result(const struct machine *machine) {
  return (int64_t)machine->registers.regs[0];
}
