#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "src/base/macros.h"
#include "src/profiling/attach/signal_frame.h"

// mov $15, %rax; syscall
const struct buffer signal_frame_return_code = {(uint8_t *)"\x48\xc7\xc0\x0f\0\0\0\x0f\x05",
                                                .size = 9};
const char signal_frame_return_home[] = "/libc";

// The area of XSAVE. The kernel keeps its own words in the last bytes of the old part.
enum {
  MAX_STATE_BYTES = 32 * KIB,
  OWN_WORDS_OFFSET = 464,
  HEADER_OFFSET = 512,
  LEAST_STATE_BYTES = 576
};

bool signal_frame_save(pid_t tid, bool is_in_call UNUSED, struct saved_state *state) {
  struct iovec span = {buffer_room(&state->bytes, MAX_STATE_BYTES), MAX_STATE_BYTES};
  if (!span.iov_base || ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &span)) return false;
  state->bytes.size = span.iov_len;
  return span.iov_len >= LEAST_STATE_BYTES;
}

void signal_frame_restore(pid_t tid, const struct saved_state *state) {
  ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE,
         &(struct iovec){state->bytes.data, state->bytes.size});
}

// A frame may be no larger than the thread's own would be, so it ends with the last part in use.
static void append_state(const struct saved_state *state, struct buffer *frame) {
  uint64_t features;
  uint32_t bytes = LEAST_STATE_BYTES;
  memcpy(&features, state->bytes.data + HEADER_OFFSET, sizeof features);
  for (uint32_t feature = 2, size, offset, unused; feature < 64; feature++) {
    if (features >> feature & 1 &&
        __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused))
      bytes = MIN(MAX(bytes, offset + size), state->bytes.size);
  }
  struct _fpx_sw_bytes words = {FP_XSTATE_MAGIC1, bytes + FP_XSTATE_MAGIC2_SIZE, features | 3,
                                .xstate_size = bytes};
  buffer_append(frame, state->bytes.data, OWN_WORDS_OFFSET);
  buffer_append(frame, &words, sizeof words);
  buffer_append(frame, state->bytes.data + HEADER_OFFSET, bytes - HEADER_OFFSET);
  buffer_append(frame, &(uint32_t){FP_XSTATE_MAGIC2}, FP_XSTATE_MAGIC2_SIZE);
}

// The return address, the context and the state follow each other. The kernel ignores a signal
// stack whose flags are invalid, and so the thread keeps its own.
uint64_t signal_frame_make(const struct machine *machine, const struct saved_state *state,
                           uint64_t top, uint64_t return_code, struct buffer *frame) {
  enum { HAS_STATE_AND_STACK_SEGMENT = 7, CONTEXT_BYTES = 1024, ALIGNMENT = 64 };
  _Static_assert(sizeof(ucontext_t) <= CONTEXT_BYTES, "the context fits");
  const struct user_regs_struct *r = &machine->registers;
  uint64_t state_at = (top - state->bytes.size - FP_XSTATE_MAGIC2_SIZE) & -ALIGNMENT;
  const uint64_t registers[] = {r->r8,
                                r->r9,
                                r->r10,
                                r->r11,
                                r->r12,
                                r->r13,
                                r->r14,
                                r->r15,
                                r->rdi,
                                r->rsi,
                                r->rbp,
                                r->rbx,
                                r->rdx,
                                r->rax,
                                r->rcx,
                                r->rsp,
                                r->rip,
                                r->eflags,
                                r->cs | r->ss << 48};
  union {
    ucontext_t context;
    uint8_t bytes[CONTEXT_BYTES];
  } room = {.bytes = {0}};
  room.context.uc_flags = HAS_STATE_AND_STACK_SEGMENT;
  room.context.uc_stack.ss_flags = -1;
  memcpy(room.context.uc_mcontext.gregs, registers, sizeof registers);
  memcpy(&room.context.uc_mcontext.fpregs, &state_at, sizeof state_at);
  memcpy(&room.context.uc_sigmask, &state->mask, sizeof state->mask);
  buffer_append(frame, &return_code, sizeof return_code);
  buffer_append(frame, &room, sizeof room);
  append_state(state, frame);
  return state_at - CONTEXT_BYTES - sizeof return_code;
}

void signal_frame_go_to_return(struct machine *machine, uint64_t frame, uint64_t return_code) {
  signal_frame_go_to_function(machine, frame + sizeof return_code, 0, return_code);
}

// A function expects strings to be copied upwards.
void signal_frame_go_to_function(struct machine *machine, uint64_t frame,
                                 uint64_t return_code UNUSED, uint64_t function) {
  enum { DIRECTION_FLAG = 0x400 };
  machine->registers.orig_rax = -1;
  machine->registers.eflags &= ~DIRECTION_FLAG;
  machine->registers.rsp = frame;
  machine->registers.rip = function;
}

bool signal_frame_enter_call(struct machine *machine UNUSED, const struct system_call *call) {
  return call->result == -ERESTART_RESTARTBLOCK;
}
