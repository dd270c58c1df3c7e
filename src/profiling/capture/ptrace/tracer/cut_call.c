#include "src/profiling/capture/ptrace/tracer/cut_call.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "src/profiling/capture/ptrace/tracer/call_kinds.h"
#include "src/profiling/capture/ptrace/tracer/thread_status.h"

static bool has_failed(const struct cut_call *cut) { return cut->call.result < 0; }

static void make_call(const struct cut_call *cut, pid_t tid, const struct system_call *call) {
  struct machine machine = cut->original;
  machine_make_call(&machine, call);
  machine_write(tid, &machine);
}

static uint64_t free_top(const struct cut_call *cut) {
  return machine_stack_pointer(&cut->original) - RED_ZONE_BYTES;
}

static uint64_t place_for_answer(const struct cut_call *cut) {
  return free_top(cut) - sizeof(stack_t);
}

// Gives the thread the result that its call has so far.
static bool give_up(struct cut_call *cut, const struct stopped_thread *thread, bool runs_handler) {
  if (!has_failed(cut)) machine_set_result(&cut->original, cut->transfer.done_bytes);
  machine_write(thread->tid, &cut->original);
  if (!runs_handler) *thread->last_given_up = cut->original;
  return false;
}

// For a call that we have surely cut. Returns whether there is more to do.
static bool mend(struct cut_call *cut, const struct stopped_thread *thread, bool may_handler_run) {
  struct system_call next = cut->call;
  if (has_failed(cut)) {
    machine_repeat_call(thread->tid, &cut->original, &next, may_handler_run);
    return false;
  }
  if (!transfer_prepare_call(&cut->transfer, thread->tid, free_top(cut), &next))
    return give_up(cut, thread, false);
  make_call(cut, thread->tid, &next);
  return true;
}

// Nothing but the thread's own call tells where its signal stack is.
static void ask_for_signal_stack(struct cut_call *cut, pid_t tid) {
  cut->is_asking = true;
  make_call(cut, tid,
            &(struct system_call){SYS_sigaltstack, .arguments = {0, place_for_answer(cut)}});
}

static bool answer_shows_our_cut(const struct cut_call *cut, int memory) {
  stack_t stack;
  return pread(memory, &stack, sizeof stack, (off_t)place_for_answer(cut)) == sizeof stack &&
         machine_find_origin(&cut->original, memory, &stack) == ORIGIN_CALL;
}

// Returns whether there is more to do. Where it cannot tell who cut the call, it leaves it.
static bool begin(struct cut_call *cut, const struct stopped_thread *thread) {
  pid_t tid = thread->tid;
  if (!has_failed(cut) && !transfer_plan(&cut->transfer, tid, &cut->call, thread->memory))
    return false;
  struct thread_status status = thread_status_read(tid);
  if ((thread->signal && SIGNAL_BIT(thread->signal) & status.cutting) ||
      status.pending & status.cutting & ~status.caught)
    return false;
  // A handler would turn this result into EINTR.
  if (cut->call.result == -EAGAIN && status.pending & status.caught) return false;
  // The kernel would go on by restart_syscall(), which a filter may forbid.
  if (cut->call.result == -ERESTART_RESTARTBLOCK && !status.is_sandboxed) return false;
  enum origin origin = thread_status_has_mask_of_call(&status, tid)
                           ? ORIGIN_CALL
                           : machine_find_origin(&cut->original, thread->memory, NULL);
  if (origin == ORIGIN_CALL_OR_SIGNAL_STACK) {
    // If it has not moved on from such a call, the kernel has the argument of ours, not of its own.
    if (!memcmp(&cut->original.registers, &thread->last_given_up->registers,
                sizeof cut->original.registers))
      return false;
    if (!status.is_sandboxed) {
      ask_for_signal_stack(cut, tid);
      return true;
    }
    if (thread_status_handles_interruptions(&status)) return false;
  }
  return origin != ORIGIN_HANDLER && mend(cut, thread, status.pending & status.caught);
}

struct cut_call *cut_call_mend(const struct stopped_thread *thread, const struct machine *machine) {
  struct system_call call;
  int64_t result = machine_result(machine);
  bool may_be_cut =
      result > 0 || result == -EINTR || result == -EAGAIN || result == -ERESTART_RESTARTBLOCK;
  if (!may_be_cut || !machine_find_call(thread->tid, machine, &call) ||
      !(result < 0 ? call_kinds_has_given_up(&call) : transfer_is_call(call.number)))
    return NULL;
  struct cut_call *cut = malloc(sizeof *cut);
  if (!cut) return NULL;
  *cut = (struct cut_call){*machine, .call = call};
  if (begin(cut, thread)) return cut;
  cut_call_destroy(cut);
  return NULL;
}

// A true signal that has cut our call comes with the next stop, before the call is made again.
static bool take_result(struct cut_call *cut, const struct stopped_thread *thread) {
  struct machine now;
  if (!machine_read(thread->tid, &now)) return false;
  int64_t result = machine_result(&now);
  bool has_more = cut->is_asking ? !result && answer_shows_our_cut(cut, thread->memory)
                                 : machine_is_interruption(result) ||
                                       (result > 0 && transfer_advance(&cut->transfer, result));
  cut->is_asking = false;
  return has_more && !cut_call_is_ending(cut) ? mend(cut, thread, false)
                                              : give_up(cut, thread, false);
}

bool cut_call_go_on(struct cut_call *cut, const struct stopped_thread *thread, int wait_status) {
  int signal = WSTOPSIG(wait_status);
  if (signal == (SIGTRAP | 0x80)) {
    cut->is_inside = !cut->is_inside;
    return cut->is_inside || take_result(cut, thread);
  }
  struct thread_status status = thread_status_read(thread->tid);
  uint64_t taken = signal == SIGTRAP && wait_status >> 16 ? 0 : SIGNAL_BIT(signal);
  return !(cut_call_is_ending(cut) || taken & status.cutting) ||
         give_up(cut, thread, taken & status.caught);
}

// Repeating a call takes no time, and so does asking.
bool cut_call_is_ending(const struct cut_call *cut) {
  return cut->must_end && !has_failed(cut) && !cut->is_asking;
}

void cut_call_destroy(struct cut_call *cut) {
  if (cut) transfer_deinit(&cut->transfer);
  free(cut);
}
