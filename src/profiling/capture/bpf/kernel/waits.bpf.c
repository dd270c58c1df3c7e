// Hooks in the scheduler, which follow the waits of the threads in scope and have the sampler take
// their stacks, and those of the threads that end them.
//
// A wait's stack is taken as it begins. For a thread that switches often it is taken at the end,
// when the length has told whether the wait is kept. That takes the hook of Linux 6.16.
//
// Only a task's own context uses the CPU's receipt, so an interrupt cannot meet one that is half
// made.
#include "src/profiling/capture/bpf/kernel/receipts.h"
#include "src/profiling/waits/wait_reason.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, MAX_WATCHED_THREADS);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct watched_thread));
} threads SEC(".maps");

// A thread switches often if it has kept up this rate for so many switches.
enum { USUAL_SWITCH_NS = 250 * 1000, BURST_NS = 1000 * USUAL_SWITCH_NS };
enum { TASK_IS_EXITING = 4 };
enum { STATE_UNINTERRUPTIBLE = 2, STATE_NO_LOAD = 0x400 };
enum { SOFT_TIMER = 1, SOFT_NETWORK_IN = 3 };

static __always_inline __u64 read_kernel(__u64 address, __u32 bytes) {
  __u64 value = 0;
  bpf_probe_read_kernel(&value, bytes, (const void *)address);
  return value;
}

#define READ(type, object, field) ((type)read_kernel((object) + task_offsets[field], sizeof(type)))

static __always_inline struct cpu_state *find_cpu(void) {
  __u32 number = bpf_get_smp_processor_id();
  return bpf_map_lookup_elem(&cpus, &number);
}

static __always_inline bool begin_run(struct run *run) {
  __u32 first = 0;
  *run = (struct run){bpf_map_lookup_elem(&shared, &first), find_cpu()};
  return run->shared && run->cpu && run->cpu->is_sampled;
}

// A task has an id and a namespace, of 8 bytes each, for each level. The first task of our own
// namespace that runs shows which level that is.
VERIFIED_ONCE __u32 id_in_namespace(struct shared_state *state, __u64 task) {
  struct bpf_pidns_info unused;
  if (!state) return 0;
  if (!state->pid_namespace && read_ids(state, &unused)) {
    __u64 own = READ(__u64, bpf_get_current_task(), TASK_IDS), level = READ(__u32, own, IDS_LEVEL);
    state->pid_namespace_level = level;
    state->pid_namespace = READ(__u64, own + 16 * level + 8, IDS_BY_LEVEL);
  }
  __u64 ids = READ(__u64, task, TASK_IDS), level = state->pid_namespace_level;
  return ids && READ(__u32, ids, IDS_LEVEL) >= level &&
                 READ(__u64, ids + 16 * level + 8, IDS_BY_LEVEL) == state->pid_namespace
             ? READ(__u32, ids + 16 * level, IDS_BY_LEVEL)
             : 0;
}

// As our pid namespace knows it, or zero.
static __always_inline __u32 id_of(struct shared_state *state, __u64 task) {
  return state->pid_namespace_device ? id_in_namespace(state, task) : READ(__u32, task, TASK_TID);
}

static __always_inline bool may_be_in_scope(const struct shared_state *state) {
  return verdict_find(state->verdicts, current_identity(state->hashes_cgroups)) != VERDICT_OUT;
}

static __always_inline __u16 mode_of_descriptor(__u32 fd) {
  __u64 table = READ(__u64, READ(__u64, bpf_get_current_task(), TASK_FILES), FILES_TABLE);
  if (!table || fd >= READ(__u32, table, TABLE_SIZE)) return 0;
  __u64 file = read_kernel(READ(__u64, table, TABLE_FILES) + 8 * (__u64)fd, 8);
  return file ? READ(__u16, READ(__u64, file, FILE_INODE), INODE_MODE) : 0;
}

// The number of the call follows the other registers on arm64, after the first argument's copy.
static __always_inline __s32 call_of(const struct user_registers *registers) {
#ifdef FOR_X86_64
  return (__s32)registers->general[15];
#else
  return (__s32)read_kernel((__u64)(registers + 1) + 8, 4);
#endif
}

VERIFIED_ONCE long describe_call(struct wait_note *note) {
#ifdef FOR_X86_64
  enum { SECOND = 13, THIRD = 12, POLL = 7, TIMED_POLL = 271 };
#else
  enum { SECOND = 1, THIRD = 2, POLL = 73, TIMED_POLL = 73 };
#endif
  const void *task = bpf_get_current_task_btf();
  const struct user_registers *registers = registers_of(task);
  __u64 first = registers->general[USER_FIRST_ARGUMENT];
  if (!note) return 0;
  note->call = FIELD(__u32, task, TASK_FLAGS) & TASK_HAS_NO_USER_SIDE ? -2 : call_of(registers);
  note->arguments[0] = first;
  note->arguments[1] = registers->general[SECOND];
  note->arguments[2] = registers->general[THIRD];
  // NOLINTNEXTLINE(misc-redundant-expression): arm64 has only one of these calls.
  if ((note->call == POLL || note->call == TIMED_POLL) && note->arguments[1] == 1)
    first = (__u32)read_user_word(first);
  note->descriptor_mode = first >> 31 ? 0 : mode_of_descriptor(first);
  return 0;
}

static __always_inline int call_sampler(void *context) {
  const struct copier_scratch *scratch = find_scratch();
  if (scratch) bpf_tail_call(context, &programs, scratch->sampler_index);
  return 0;
}

static __always_inline bool is_kept(__u32 *left_ns, __u64 length_ns) {
  if (length_ns >= WAIT_UNIT_NS) return true;
  bool is_due = length_ns >= *left_ns;
  *left_ns += (is_due ? WAIT_UNIT_NS : 0) - length_ns;
  return is_due;
}

// A thread with no wake-up in its wait was preempted, or was woken while it still left its CPU.
static __always_inline void end_wait(void *context, const struct run *run, __u32 tid, __u64 now_ns,
                                     bool was_missed) {
  struct watched_thread *thread = bpf_map_lookup_elem(&threads, &tid);
  struct wait_note *note = &run->cpu->receipt.wait;
  if (!thread || !thread->waits_since_ns) return;
  __u64 since_ns = thread->waits_since_ns, woken_at_ns = thread->woken_at_ns ?: since_ns;
  __u64 ago_ns = was_missed && now_ns > woken_at_ns ? now_ns - woken_at_ns : 0;
  if (woken_at_ns > now_ns || was_missed) now_ns = woken_at_ns;
  if (thread->state.is_one_of_many)
    thread->state.keeps_queued = is_kept(&thread->queued_left_ns, now_ns - woken_at_ns);
  *note =
      (struct wait_note){.kinds = NOTE_ENDS,
                         .tid = tid,
                         .state = thread->state,
                         .awake_ns = thread->awake_since_ns ? since_ns - thread->awake_since_ns : 0,
                         .blocked_ns = woken_at_ns - since_ns,
                         .queued_ns = now_ns - woken_at_ns,
                         .ended_ago_ns = ago_ns};
  thread->waits_since_ns = 0;
  if (!note->state.is_preempted) thread->awake_since_ns = now_ns;
  if (note->state.lacks_sample && !was_missed) {
    run->cpu->context.owes_sample = note->state.keeps_blocked || note->state.keeps_queued;
    run->cpu->late_note = *note;
    return;
  }
  begin_receipt(run->cpu, 0, 0);
  send_receipt(context, run->cpu);
}

// A stretch of work is known by the wait that ends it, so that one stands alone if it is long.
static __always_inline bool switches_often(struct watched_thread *thread, bool is_preempted,
                                           __u64 now_ns) {
  if (thread->busy_until_ns < now_ns) thread->busy_until_ns = now_ns;
  if (thread->busy_until_ns < now_ns + BURST_NS + 20 * USUAL_SWITCH_NS)
    thread->busy_until_ns += USUAL_SWITCH_NS;
  return thread->busy_until_ns > now_ns + BURST_NS &&
         (is_preempted || now_ns - thread->awake_since_ns < WAIT_UNIT_NS);
}

enum { NOTHING_TO_DO, TAKE_STACK, END_WAS_MISSED };

VERIFIED_ONCE long begin_wait(struct shared_state *state, struct cpu_state *cpu, bool is_preempted,
                              __u64 now_ns) {
  const void *task = bpf_get_current_task_btf();
  if (!state || !cpu || !state->begins_waits || FIELD(__u32, task, TASK_FLAGS) & TASK_IS_EXITING)
    return NOTHING_TO_DO;
  __u32 tid = id_of(state, bpf_get_current_task()), run_state = FIELD(__u32, task, TASK_STATE);
  if (!tid) return NOTHING_TO_DO;
  struct watched_thread *thread = bpf_map_lookup_elem(&threads, &tid);
  if (!may_be_in_scope(state)) {
    if (thread) bpf_map_delete_elem(&threads, &tid);
    return NOTHING_TO_DO;
  }
  if (!thread) {
    struct watched_thread fresh = {.blocked_left_ns = WAIT_UNIT_NS / 2,
                                   .queued_left_ns = WAIT_UNIT_NS / 2};
    bpf_map_update_elem(&threads, &tid, &fresh, BPF_NOEXIST);
    thread = bpf_map_lookup_elem(&threads, &tid);
  }
  cpu->unwatched_waits += !thread;
  if (!thread) return NOTHING_TO_DO;
  if (thread->waits_since_ns) return END_WAS_MISSED;
  bool is_one_of_many = switches_often(thread, is_preempted || !run_state, now_ns);
  thread->state = (struct wait_state){
      .is_preempted = is_preempted || !run_state,
      .is_interruptible =
          (run_state & (STATE_UNINTERRUPTIBLE | STATE_NO_LOAD)) != STATE_UNINTERRUPTIBLE,
      .is_one_of_many = is_one_of_many,
      .lacks_sample = is_one_of_many && state->samples_at_ends};
  thread->frame_pointer = registers_of(task)->general[USER_FRAME_POINTER];
  thread->woken_at_ns = 0;
  thread->waits_since_ns = now_ns;
  if (thread->state.lacks_sample) return NOTHING_TO_DO;
  cpu->receipt.wait =
      (struct wait_note){.kinds = NOTE_BEGINS,
                         .tid = tid,
                         .state = thread->state,
                         .awake_ns = thread->awake_since_ns ? now_ns - thread->awake_since_ns : 0};
  describe_call(&cpu->receipt.wait);
  return TAKE_STACK;
}

// The arguments are whether the task is preempted, that task, and the next.
SEC("raw_tp/sched_switch") int on_switch(struct bpf_raw_tracepoint_args *context) {
  struct run run;
  if (!begin_run(&run)) return 0;
  __u64 now_ns = bpf_ktime_get_ns();
  __u32 next = id_of(run.shared, context->args[2]);
  run.cpu->context.has_sent_packet = run.cpu->context.owes_sample = false;
  if (next) end_wait(context, &run, next, now_ns, false);
  long outcome = begin_wait(run.shared, run.cpu, context->args[0] & 1, now_ns);
  // A kernel may give a thread its CPU without running this hook. One did so for one switch in
  // 10,000. And the capture may have taken a running thread for blocked.
  if (outcome == END_WAS_MISSED) {
    end_wait(context, &run, id_of(run.shared, context->args[1]), now_ns, true);
    outcome = begin_wait(run.shared, run.cpu, context->args[0] & 1, now_ns);
  }
  return outcome == TAKE_STACK ? call_sampler(context) : 0;
}

SEC("raw_tp/sched_exit_tp") int on_resumed(void *context) {
  struct cpu_state *cpu = find_cpu();
  if (!cpu || !cpu->context.owes_sample) return 0;
  cpu->context.owes_sample = false;
  cpu->receipt.wait = cpu->late_note;
  cpu->receipt.wait.kinds = NOTE_BEGINS | NOTE_ENDS;
  describe_call(&cpu->receipt.wait);
  return call_sampler(context);
}

// An interrupt runs on a stack of its own, which the hook's arguments then lie on. On x86-64 it
// does not if it comes from user code, but then the task is in no call.
static __always_inline bool is_in_interrupt(void *context, struct cpu_state *cpu) {
  const void *task = bpf_get_current_task_btf();
  const struct user_registers *registers = registers_of(task);
  volatile __u64 *number = &cpu->context.scratch;  // The verifier lets no pointer become one.
  *number = (__u64)context;
  __u64 place = *number;
  *number = (__u64)registers;
  if (place < READ(__u64, bpf_get_current_task(), TASK_KERNEL_STACK) || place > *number)
    return true;
#ifdef FOR_X86_64
  return call_of(registers) == -1 && !(FIELD(__u32, task, TASK_FLAGS) & TASK_IS_EXITING);
#else
  return false;
#endif
}

static __always_inline enum waker_kind find_waker(void *context, const struct run *run) {
  const struct wait_context *kernel = &run->cpu->context;
  if (kernel->is_in_timer || kernel->soft_interrupt_plus_one == SOFT_TIMER + 1) return WAKER_TIMER;
  if (kernel->soft_interrupt_plus_one == SOFT_NETWORK_IN + 1) {
    if (!kernel->has_sent_packet) return WAKER_NETWORK;
  } else if (kernel->soft_interrupt_plus_one || is_in_interrupt(context, run->cpu)) {
    return WAKER_INTERRUPT;
  }
  return may_be_in_scope(run->shared) ? WAKER_THREAD : WAKER_STRANGER;
}

SEC("raw_tp/sched_waking") int on_waking(struct bpf_raw_tracepoint_args *context) {
  struct run run;
  if (!begin_run(&run)) return 0;
  __u32 tid = id_of(run.shared, context->args[0]);
  struct watched_thread *thread = bpf_map_lookup_elem(&threads, &tid);
  if (!thread || !thread->waits_since_ns || thread->woken_at_ns || thread->state.is_preempted)
    return 0;
  __u64 since_ns = thread->waits_since_ns, now_ns = bpf_ktime_get_ns();
  thread->woken_at_ns = now_ns = now_ns > since_ns ? now_ns : since_ns;
  thread->state.keeps_blocked =
      !thread->state.is_one_of_many || is_kept(&thread->blocked_left_ns, now_ns - since_ns);
  if (!thread->state.keeps_blocked) return 0;
  thread->state.came_by_network = run.cpu->context.soft_interrupt_plus_one == SOFT_NETWORK_IN + 1;
  thread->state.waker = find_waker(context, &run);
  if (thread->state.waker != WAKER_THREAD) return 0;
  run.cpu->receipt.wait = (struct wait_note){.kinds = NOTE_WAKES, .tid = tid};
  return call_sampler(context);
}

SEC("raw_tp/sched_process_exit") int on_exit(struct bpf_raw_tracepoint_args *context) {
  struct run run;
  begin_run(&run);
  __u32 tid = run.shared ? id_of(run.shared, context->args[0]) : 0;
  bpf_map_delete_elem(&threads, &tid);
  return 0;
}

// The rest only keep a CPU's wait_context.
#define CONTEXT_HOOK(name, change)                                              \
  SEC("raw_tp/" #name) int on_##name(struct bpf_raw_tracepoint_args *context) { \
    struct cpu_state *cpu = find_cpu();                                         \
    if (cpu) (void)context, (change);                                           \
    return 0;                                                                   \
  }

CONTEXT_HOOK(hrtimer_expire_entry, cpu->context.is_in_timer = true)
CONTEXT_HOOK(hrtimer_expire_exit, cpu->context.is_in_timer = false)
CONTEXT_HOOK(softirq_entry, cpu->context.soft_interrupt_plus_one = context->args[0] + 1)
CONTEXT_HOOK(softirq_exit, (cpu->context.has_sent_packet &= context->args[0] != SOFT_NETWORK_IN,
                            cpu->context.soft_interrupt_plus_one = 0))
CONTEXT_HOOK(netif_rx, cpu->context.has_sent_packet = !cpu->context.soft_interrupt_plus_one &&
                                                      !is_in_interrupt(context, cpu))
