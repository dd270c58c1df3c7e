#include "src/profiling/process/process.h"

#include <stdatomic.h>

#include "src/base/clock.h"
#include "src/profiling/process/stall_guard.h"

// The unwinder keys its caches by serials, whichever instance they come from.
uint64_t process_next_serial(void) {
  static atomic_uint_fast64_t last;
  return ++last;
}

// /proc shows a process's memory only through a thread that still runs.
static pid_t live_tid(const struct process *process) {
  const struct thread *thread;
  pid_t tid = process->pid;
  LIST_FOREACH(thread, &process->threads, sibling_link) {
    if (thread->has_exited) continue;
    tid = thread->tid;
    if (tid == process->pid) break;
  }
  return tid;
}

static bool will_be_replaced(const struct process *process, struct process_context *context,
                             struct address_space **space) {
  struct future_visitor visitor = {.pid = process->pid, .space = space};
  context->look_ahead(context, &visitor);
  return visitor.is_replaced;
}

// Whether a read has stalled since the guard's count was taken. The next sample then tries again.
static bool has_stalled(struct process *process, const struct process_context *context,
                        uint64_t failures) {
  if (stall_guard_failures() == failures) return false;
  process->is_stalled = true;
  process->is_settled = false;
  if (context->on_stall && !process->was_reported) context->on_stall(context, process->pid);
  return process->was_reported = true;
}

bool process_read_cmdline(struct process *process, struct process_context *context) {
  AUTO_BUFFER struct buffer cmdline = {0};
  uint64_t failures = stall_guard_failures();
  if (process->is_kernel_thread) return false;
  bool is_read = proc_read_cmdline(live_tid(process), &cmdline);
  if (has_stalled(process, context, failures) || !is_read ||
      will_be_replaced(process, context, NULL))
    return false;
  if (cmdline.size != process->cmdline.size ||
      memcmp(cmdline.data, process->cmdline.data, cmdline.size) != 0) {
    buffer_clear(&process->cmdline);
    buffer_append(&process->cmdline, cmdline.data, cmdline.size);
    process->named_in_epoch = 0;
  }
  return process->is_cmdline_read = true;
}

void process_read_cgroup(struct process *process, const struct process_context *context) {
  const char *pattern = context->scope->cgroup;
  if (pattern) proc_read_is_in_cgroup(live_tid(process), pattern, &process->is_in_cgroup);
}

size_t process_stack_bytes(struct process *process, struct process_context *context, uint64_t sp,
                           size_t copied) {
  enum { SAMPLES_WORTH_A_READ = 32, MARGIN_BYTES = 64 };
  struct proc_stat stat;
  if (UNLIKELY(++process->samples_since_exec == SAMPLES_WORTH_A_READ) &&
      proc_read_stat(process->pid, process->pid, &stat) &&
      !will_be_replaced(process, context, NULL)) {
    process->stack_end = stat.first_stack_pointer + MARGIN_BYTES;
  }
  return sp < process->stack_end ? MIN(process->stack_end - sp, copied) : copied;
}

void process_drop_space(struct process *process) {
  process->stack_end = process->samples_since_exec = 0;
  address_space_release(process->space);
  process->space = NULL;
  process->has_owner = false;
}

void process_pin(struct process *process, const struct process_context *context,
                 const struct mapping *mapping) {
  if (!mapping || !mapping->file || mapping->file->was_pinned) return;
  mapping->file->was_pinned = true;
  mapping->file->pin = proc_hold_mapped_file(context->held_files, live_tid(process), mapping);
}

static void add_mapping(void *context, const struct mapping_report *report) {
  address_space_map(context, report, process_next_serial(), clock_ns(CLOCK_REALTIME));
}

static void load_space(struct process *process, struct process_context *context) {
  process->space = address_space_create();
  if (!process->space) return;
  proc_read_mappings(live_tid(process), add_mapping, &process->space);
  if (will_be_replaced(process, context, &process->space)) {
    address_space_unmap(&process->space, 0, UINT64_MAX);
  }
}

static void take_hold(struct process *process, struct process_context *context,
                      const struct process *parent) {
  uint64_t failures = stall_guard_failures();
  if (!process->space) load_space(process, context);
  if (!process->space || process->has_owner) return;
  struct space_owner owner = {process_next_serial(), process->started_at_ns, .pid = process->pid};
  pid_t tid = live_tid(process);
  process->owner_read_at_ns = clock_ns(CLOCK_REALTIME);
  bool is_known = proc_read_owner(tid, &owner);
  owner.root = proc_hold_root(context->held_files, tid);
  if (has_stalled(process, context, failures)) {
    held_file_release(owner.root);
    process_drop_space(process);
    return;
  }
  if (!owner.root) {  // It has gone, and most likely had its parent's root and user.
    const struct address_space *family = parent && parent->has_owner ? parent->space : NULL;
    owner.root = family ? held_file_retain(family->owner.root)
                        : proc_hold_root(context->held_files, process->parent);
    if (!is_known && family && family->owner.inner_pid == family->owner.pid) {
      owner.inner_pid = owner.pid;
      owner.uid = family->owner.uid;
      owner.gid = family->owner.gid;
      owner.reads_all = family->owner.reads_all;
      owner.is_guess = true;
    }
  }
  process->has_owner = address_space_set_owner(&process->space, &owner);
  held_file_release(owner.root);
  if (!process->has_owner) process_drop_space(process);  // It is still the parent's.
  for (uint32_t i = 0; process->space && i < process->space->count; i++) {
    process_pin(process, context, &process->space->mappings[i]);
  }
}

void process_check_owner(struct process *process, const struct process_context *context,
                         uint64_t time_ns) {
  if (!process->has_owner || process->space->owner.uid || time_ns < process->owner_read_at_ns)
    return;
  const struct space_owner *old = &process->space->owner;
  struct space_owner owner = *old;
  pid_t tid = live_tid(process);
  process->owner_read_at_ns = clock_ns(CLOCK_REALTIME);
  owner.is_guess = !proc_read_owner(tid, &owner);
  owner.root = proc_hold_root(context->held_files, tid) ?: held_file_retain(old->root);
  bool has_changed = owner.uid || owner.gid != old->gid || owner.reads_all != old->reads_all ||
                     owner.is_guess != old->is_guess || owner.root != old->root;
  if (has_changed && !address_space_set_owner(&process->space, &owner)) {
    process_drop_space(process);
    process->is_settled = false;
  }
  held_file_release(owner.root);
}

void process_judge(struct process *process, struct process_context *context,
                   const struct process *parent) {
  // A process stays a target when it rewrites its arguments.
  process->was_named |= process->is_cmdline_read && scope_names(context->scope, &process->cmdline);
  struct scope_facts facts = {
      process->pid, &process->cmdline,
      process->is_descendant || process->is_in_cgroup || process->was_named};
  process->verdict = scope_judge(context->scope, &facts);
  if (!context->needs_mappings || process->is_kernel_thread || !process->live_threads) return;
  // Until its command line can be read, any process may turn out to be wanted.
  bool is_open =
      process->exec_state && !process->is_cmdline_read && scope_needs_cmdline(context->scope);
  if (process_may_be_wanted(process) || is_open) {
    take_hold(process, context, parent);
  } else {
    process_drop_space(process);
  }
}
