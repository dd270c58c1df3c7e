#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "src/base/file.h"
#include "src/profiling/capture/stop/tracer/machine.h"
#include "src/profiling/unwind/cpu.h"

#define SVC 0xd4000001
enum { CALL_BYTES = 4, NUMBER_REGISTER = 8 };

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

bool machine_is_after_call(const struct machine *machine, int memory) {
  uint32_t word = 0;
  return !machine->is_32_bit &&
         pread(memory, &word, sizeof word, (off_t)machine->registers.pc - CALL_BYTES) > 0 &&
         word == SVC;
}

// A handler's frame stays below the stack pointer, with the registers that it has restored.
static bool may_follow_handler(const struct machine *machine, int memory) {
  enum { STEP_BYTES = 4096, MAX_FRAME_BYTES = 16 * 1024 };
  const struct user_regs_struct *r = &machine->registers;
  const uint64_t saved[] = {r->regs[30], r->sp, r->pc};
  uint8_t bytes[STEP_BYTES + sizeof saved];
  for (uint64_t depth = STEP_BYTES; depth <= MAX_FRAME_BYTES; depth += STEP_BYTES) {
    ssize_t size = pread(memory, bytes, sizeof bytes, (off_t)(r->sp - depth));
    if (size > 0 && memmem(bytes, size, saved, sizeof saved)) return true;
  }
  return false;
}

// The result has replaced the first argument. The kernel still has that, but shows it only for a
// thread with a call's number, which it has just cleared.
bool machine_find_call(pid_t tid, const struct machine *machine, int memory,
                       struct system_call *call) {
  const unsigned long long *x = machine->registers.regs;
  AUTO_BUFFER struct buffer text = {0};
  if (may_follow_handler(machine, memory)) return false;
  exchange(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &(int){(int)x[NUMBER_REGISTER]}, sizeof(int));
  const char *first =
      file_read(&text, KIB, "/proc/%d/syscall", tid) ? strchr((char *)text.data, ' ') : NULL;
  exchange(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &(int){-1}, sizeof(int));
  if (!first) return false;
  *call = (struct system_call){(int64_t)x[NUMBER_REGISTER],
                               {strtoull(first, NULL, 16), x[1], x[2], x[3], x[4], x[5]},
                               (int64_t)x[0]};
  return true;
}

void machine_repeat_call(struct machine *machine, const struct system_call *call) {
  machine_make_call(machine, call);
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
