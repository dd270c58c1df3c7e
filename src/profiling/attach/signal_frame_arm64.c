#include <elf.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>

#include "src/base/macros.h"
#include "src/profiling/attach/signal_frame.h"

// mov x8, 139; svc 0
const struct buffer signal_frame_return_code = {(uint8_t *)"\x68\x11\x80\xd2\x01\0\0\xd4",
                                                .size = 8};
const char signal_frame_return_home[] = "[vdso]";

enum { CALL_BYTES = 4, LINK_REGISTER = 30, BRANCH_KIND_BITS = 3 << 10 };

// A call forgets what is beyond the fixed vectors. A set's header ends with its flags.
static bool has_scalable_vectors(pid_t tid) {
  enum { IS_SCALABLE = 1 };
  uint16_t header[8] = {0};
  return !ptrace(PTRACE_GETREGSET, tid, NT_ARM_SVE, &(struct iovec){header, sizeof header}) &&
         header[6] & IS_SCALABLE;
}

bool signal_frame_save(pid_t tid, bool is_in_call, struct saved_state *state) {
  size_t bytes = sizeof(struct user_fpsimd_struct);
  struct iovec span = {buffer_room(&state->bytes, bytes), bytes};
  if (!span.iov_base || (!is_in_call && has_scalable_vectors(tid)) ||
      ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &span))
    return false;
  state->bytes.size = bytes;
  return true;
}

void signal_frame_restore(pid_t tid, const struct saved_state *state) {
  ptrace(PTRACE_SETREGSET, tid, NT_PRFPREG, &(struct iovec){state->bytes.data, state->bytes.size});
}

// The kernel ignores a signal stack whose flags are invalid, and so the thread keeps its own.
uint64_t signal_frame_make(const struct machine *machine, const struct saved_state *state,
                           uint64_t top, uint64_t return_code UNUSED, struct buffer *frame) {
  const struct user_fpsimd_struct *saved = (const void *)state->bytes.data;
  struct {
    siginfo_t information;
    ucontext_t context;
  } room = {.context.uc_stack.ss_flags = -1};
  mcontext_t *registers = &room.context.uc_mcontext;
  struct fpsimd_context vectors = {
      {FPSIMD_MAGIC, sizeof vectors}, saved->fpsr, .fpcr = saved->fpcr};
  memcpy(vectors.vregs, saved->vregs, sizeof vectors.vregs);
  memcpy(registers->__reserved, &vectors, sizeof vectors);
  memcpy(registers->regs, machine->registers.regs, sizeof registers->regs);
  registers->sp = machine->registers.sp;
  registers->pc = machine->registers.pc;
  registers->pstate = machine->registers.pstate;
  memcpy(&room.context.uc_sigmask, &state->mask, sizeof state->mask);
  buffer_append(frame, &room, sizeof room);
  return (top - sizeof room) & -16;
}

void signal_frame_go_to_return(struct machine *machine, uint64_t frame, uint64_t return_code) {
  signal_frame_go_to_function(machine, frame, return_code, return_code);
}

void signal_frame_go_to_function(struct machine *machine, uint64_t frame, uint64_t return_code,
                                 uint64_t function) {
  machine->registers.regs[LINK_REGISTER] = return_code;
  machine->registers.pstate &= ~BRANCH_KIND_BITS;
  machine->registers.sp = frame;
  machine->registers.pc = function;
}

// The kernel has put the thread back before its call, and no longer shows how it would repeat it.
bool signal_frame_enter_call(struct machine *machine, const struct system_call *call) {
  uint32_t command = call->arguments[1] & FUTEX_CMD_MASK;
  machine->registers.pc += CALL_BYTES;
  return call->number == SYS_nanosleep ||
         (call->number == SYS_clock_nanosleep && !(call->arguments[1] & TIMER_ABSTIME)) ||
         (call->number == SYS_futex && command == FUTEX_WAIT && call->arguments[3]);
}
