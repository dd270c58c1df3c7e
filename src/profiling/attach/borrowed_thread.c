#include "src/profiling/attach/borrowed_thread.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { NEEDED_STACK_BYTES = 48 * KIB };

// The kernel would restart such a sequence, but not once we have moved the thread out of it.
static bool is_in_restartable_sequence(const struct borrowed_thread *thread) {
  enum { SEQUENCE_OFFSET = 8 };
  uint64_t configuration[3] = {0};
  return ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof configuration, configuration) >
             0 &&
         configuration[0] && process_view_word(thread->process, configuration[0] + SEQUENCE_OFFSET);
}

// A coroutine's stack may have no room, and nothing says so. glibc keeps a thread's descriptor at
// the top of its own, and the main thread's grows.
static bool is_on_own_stack(const struct borrowed_thread *thread, uint64_t sp) {
  enum { MAX_STORAGE_BYTES = 64 * MIB };
  const struct mapped_area *area = process_view_area_at(thread->process, sp);
  if (!area || !strcmp(area->path, "[stack]")) return area;
  uint64_t pointer = thread->original.thread_pointer;
  return pointer > sp && pointer < area->end && area->end - pointer < MAX_STORAGE_BYTES &&
         area > thread->process->areas.items && area[-1].end == area->start &&
         !area[-1].is_readable && sp - area->start >= NEEDED_STACK_BYTES;
}

static struct machine at_return(const struct borrowed_thread *thread) {
  struct machine machine = thread->original;
  signal_frame_go_to_return(&machine, thread->frame, thread->process->return_code);
  return machine;
}

// Our code may meet a file that is not as the loader leaves them. The thread then goes straight
// back.
static int filter_signal(struct borrowed_thread *thread, int signal) {
  siginfo_t details;
  if ((signal != SIGSEGV && signal != SIGBUS) ||
      ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &details) || details.si_code <= 0 ||
      thread->has_faulted)
    return signal;
  struct machine machine = at_return(thread);
  machine_write(thread->tid, &machine);
  thread->has_faulted = true;
  return 0;
}

// Runs the thread to its next entry of a call, or exit from one. Its signals are blocked, but for
// faults and those that stop it. Such a stop takes effect when we let it go.
static bool run_to_call(struct borrowed_thread *thread) {
  for (int status = 0, signal = 0; !thread->is_lost;
       signal = status >> 16 || thread->is_lost ? 0 : filter_signal(thread, WSTOPSIG(status))) {
    thread->is_lost = ptrace(PTRACE_SYSCALL, thread->tid, 0, (long)signal) ||
                      TEMP_FAILURE_RETRY(waitpid(thread->tid, &status, __WALL)) < 0 ||
                      !WIFSTOPPED(status);
    if (WSTOPSIG(status) == (SIGTRAP | 0x80)) break;
  }
  return !thread->is_lost;
}

static bool write_frame(struct borrowed_thread *thread, uint64_t sp) {
  AUTO_BUFFER struct buffer frame = {0};
  struct machine later = thread->original;
  if (thread->has_call) {
    signal_frame_enter_call(&later, &thread->call);
    machine_make_call(&later, &thread->call);
  }
  thread->scratch = sp - RED_ZONE_BYTES - BORROWED_SCRATCH_BYTES;
  thread->frame = signal_frame_make(&later, &thread->state, thread->scratch,
                                    thread->process->return_code, &frame);
  return !frame.failed &&
         process_view_write(thread->process, thread->frame, frame.data, frame.size);
}

bool borrowed_thread_take(struct borrowed_thread *thread) {
  pid_t tid = thread->tid;
  if (!machine_read(tid, &thread->original)) return false;
  thread->has_call =
      machine_find_next_call(&thread->original, thread->process->memory, &thread->call);
  uint64_t sp = machine_stack_pointer(&thread->original), all = UINT64_MAX;
  if (!is_on_own_stack(thread, sp) || is_in_restartable_sequence(thread) ||
      ptrace(PTRACE_GETSIGMASK, tid, sizeof all, &thread->state.mask) ||
      !signal_frame_save(tid, thread->has_call, &thread->state) || !write_frame(thread, sp)) {
    buffer_deinit(&thread->state.bytes);
    return false;
  }
  struct machine machine = at_return(thread);
  machine_write(tid, &machine);
  // The kernel would remove the program's handler for a fault that is blocked.
  all = thread->state.mask | ~(UINT64_C(1) << (SIGSEGV - 1) | UINT64_C(1) << (SIGBUS - 1));
  ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all);
  run_to_call(thread);
  return true;
}

// Between our steps it stands at the entry of rt_sigreturn. A call of ours takes that one's place,
// and then returns to the code that makes it.
static int64_t call_in_place(struct borrowed_thread *thread, const struct system_call *call) {
  struct machine machine = at_return(thread);
  machine_replace_call(thread->tid, &machine, call);
  return run_to_call(thread) && machine_read(thread->tid, &machine) ? machine_result(&machine)
                                                                    : -ESRCH;
}

int64_t borrowed_thread_call(struct borrowed_thread *thread, struct system_call call) {
  int64_t result = call_in_place(thread, &call);
  run_to_call(thread);
  return result;
}

// The function may make calls of its own, which all have a deeper stack.
void borrowed_thread_run(struct borrowed_thread *thread, uint64_t function) {
  struct machine machine = thread->original, home = at_return(thread);
  call_in_place(thread, &(struct system_call){.number = SYS_getpid});
  signal_frame_go_to_function(&machine, thread->frame, thread->process->return_code, function);
  machine_write(thread->tid, &machine);
  while (run_to_call(thread) && machine_read(thread->tid, &machine) &&
         machine_stack_pointer(&machine) != machine_stack_pointer(&home))
    continue;
}

// rt_sigreturn would make the kernel forget the rest of a time-out, and a signal that has come
// meanwhile would not cut the call. So the thread enters its call at once.
bool borrowed_thread_give_back(struct borrowed_thread *thread) {
  bool enters_call = thread->has_call && !thread->is_lost;
  if (enters_call) {
    struct machine machine = thread->original;
    struct system_call call = thread->call;
    if (signal_frame_enter_call(&machine, &call) && (thread->was_blocked || call.result))
      call.number = SYS_restart_syscall;
    signal_frame_restore(thread->tid, &thread->state);
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof thread->state.mask, &thread->state.mask);
    machine_replace_call(thread->tid, &machine, &call);
  }
  buffer_deinit(&thread->state.bytes);
  return enters_call;
}
