#include "src/profiling/process/process.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "src/base/clock.h"

// The unwinder keys its caches by serials, whichever instance they come from.
uint64_t process_next_serial(void) {
  static atomic_uint_fast64_t last;
  return ++last;
}

pid_t process_live_tid(const struct process *process) {
  const struct thread *thread;
  pid_t tid = process->pid;
  LIST_FOREACH(thread, &process->threads, sibling_link) {
    if (thread->has_exited) continue;
    tid = thread->tid;
    if (tid == process->pid) break;
  }
  return tid;
}

static bool has_owner(const struct process *process) {
  return process && process->space && process->owner_serial &&
         process->space->owner.serial == process->owner_serial;
}

bool process_note_stall(struct process *process, const struct process_context *context,
                        uint64_t stalls) {
  if (context->proc.stalls == stalls) return false;
  process->review = REVIEW_STALLED;
  if (!process->stalls++) context->on_first_stall(context, process->pid);
  return true;
}

bool process_read_cmdline(struct process *process, struct process_context *context) {
  AUTO_BUFFER struct buffer cmdline = {0};
  uint64_t stalls = context->proc.stalls;
  if (process->state == PROCESS_KERNEL_THREAD) return false;
  bool is_read = proc_read_cmdline(&context->proc, process_live_tid(process), &cmdline);
  if (process_note_stall(process, context, stalls) || !is_read ||
      context->look_ahead(context, process->pid, NULL))
    return false;
  if (!buffer_equals(&cmdline, &process->cmdline)) {
    buffer_clear(&process->cmdline);
    buffer_append(&process->cmdline, cmdline.data, cmdline.size);
    process->title.is_stale = true;
  }
  return process->is_cmdline_read = true;
}

static void read_cgroup(struct process *process, struct process_context *context) {
  const char *pattern = context->scope->cgroup;
  AUTO_BUFFER struct buffer text = {0};
  if (proc_file_read(&context->proc, &text, 64 * KIB, process_live_tid(process), "cgroup")) return;
  struct cgroup_names names = cgroup_names_parse((const char *)text.data);
  // With cgroups of version 1, a process that exits shows the root.
  if (*names.container || *names.unit) process->cgroup = names;
  process->is_cgroup_fresh = true;
  if (!pattern) return;
  process->target_reasons &= ~TARGET_BY_CGROUP;
  if (proc_parse_is_in_cgroup((char *)text.data, pattern))
    process->target_reasons |= TARGET_BY_CGROUP;
}

void process_read_cgroup(struct process *process, struct process_context *context) {
  process->is_cgroup_fresh = false;
  if (context->scope->cgroup) read_cgroup(process, context);
}

void process_name_cgroup(struct process *process, struct process_context *context) {
  if (process->is_cgroup_fresh || !process_may_be_wanted(process)) return;
  unsigned reasons = process->target_reasons;
  read_cgroup(process, context);
  process->target_reasons = reasons;
}

void process_count_sample(struct process *process, struct process_context *context) {
  enum { SAMPLES_WORTH_A_READ = 32, MARGIN_BYTES = 64 };
  struct proc_stat stat;
  if (UNLIKELY(++process->samples_since_exec == SAMPLES_WORTH_A_READ) &&
      proc_read_stat(&context->proc, process->pid, process->pid, &stat) &&
      !context->look_ahead(context, process->pid, NULL)) {
    process->stack_end = stat.first_stack_pointer + MARGIN_BYTES;
  }
}

void process_hold_memory(struct process *process, struct process_context *context,
                         struct mapped_file *file, uint32_t runtime) {
  if (file->memory) return;
  file->memory_runtime = runtime;
  AUTO_CLOSE int fd = proc_file_open(&context->proc, process_live_tid(process), "mem", O_RDONLY);
  if (fd < 0 || context->look_ahead(context, process->pid, NULL)) return;
  // With a companion, it is among the last to be closed.
  int companion = dup(fd);
  file->memory =
      held_files_add(context->held_files, hash_mix(process_next_serial()), take_fd(&fd), companion);
}

void process_drop_space(struct process *process) {
  process->was_searched = process->has_only_loaded_code = false;
  process->stack_end = process->samples_since_exec = process->owner_serial = 0;
  address_space_release(process->space);
  process->space = NULL;
}

static void pin_file(struct process *process, struct process_context *context,
                     const struct mapping *mapping) {
  if (!mapping || !mapping->file || mapping->file->was_pinned) return;
  mapping->file->was_pinned = true;
  mapping->file->pin = proc_hold_mapped_file(&context->proc, context->held_files,
                                             process_live_tid(process), mapping);
}

static void add_mapping(void *context, const struct mapping_report *report) {
  address_space_map(context, report, process_next_serial(), clock_ns(CLOCK_REALTIME));
}

static void load_space(struct process *process, struct process_context *context) {
  process->space = address_space_create();
  if (!process->space) return;
  proc_read_mappings(&context->proc, process_live_tid(process), add_mapping, &process->space);
  if (context->look_ahead(context, process->pid, &process->space))
    address_space_unmap(&process->space, 0, UINT64_MAX);
}

static void hold_space_and_files(struct process *process, struct process_context *context,
                                 const struct process *parent) {
  uint64_t stalls = context->proc.stalls;
  if (!process->space) load_space(process, context);
  if (!process->space || has_owner(process)) return;
  struct space_owner owner = {process_next_serial(), process->started_at_ns, .pid = process->pid};
  pid_t tid = process_live_tid(process);
  process->owner_read_at_ns = clock_ns(CLOCK_REALTIME);
  bool is_known = !proc_read_owner(&context->proc, tid, &owner);
  owner.root = proc_hold_root(&context->proc, context->held_files, tid);
  if (process_note_stall(process, context, stalls)) {
    held_file_release(owner.root);
    process_drop_space(process);
    return;
  }
  if (!owner.root) {  // The process has gone, and most likely had its parent's root and user.
    const struct address_space *family = has_owner(parent) ? parent->space : NULL;
    owner.root = family ? held_file_retain(family->owner.root)
                        : proc_hold_root(&context->proc, context->held_files, process->parent);
    if (!is_known && family && family->owner.inner_pid == family->owner.pid) {
      owner.inner_pid = owner.pid;
      owner.uid = family->owner.uid;
      owner.gid = family->owner.gid;
      owner.reads_all = family->owner.reads_all;
      owner.is_guess = true;
    }
  }
  process->owner_serial = owner.serial;
  if (!address_space_set_owner(&process->space, &owner)) process_drop_space(process);
  held_file_release(owner.root);
  for (uint32_t i = 0; process->space && i < process->space->count; i++)
    pin_file(process, context, &process->space->mappings[i]);
}

// For a mapping made at that time: root may have changed its user or its root since we last asked.
static void check_owner(struct process *process, struct process_context *context,
                        uint64_t time_ns) {
  if (!has_owner(process) || process->space->owner.uid || time_ns < process->owner_read_at_ns)
    return;
  const struct space_owner *old = &process->space->owner;
  struct space_owner owner = *old;
  pid_t tid = process_live_tid(process);
  process->owner_read_at_ns = clock_ns(CLOCK_REALTIME);
  owner.is_guess = proc_read_owner(&context->proc, tid, &owner);
  owner.root =
      proc_hold_root(&context->proc, context->held_files, tid) ?: held_file_retain(old->root);
  bool has_changed = owner.uid || owner.gid != old->gid || owner.reads_all != old->reads_all ||
                     owner.is_guess != old->is_guess || owner.root != old->root;
  if (has_changed && !address_space_set_owner(&process->space, &owner)) {
    process_drop_space(process);
    process_reconsider(process);
  }
  held_file_release(owner.root);
}

// Until its command line can be read, any process may turn out to be wanted.
static bool awaits_cmdline(const struct process *process, const struct process_context *context) {
  return process_is_in_exec(process) && !process->is_cmdline_read &&
         scope_needs_cmdline(context->scope);
}

bool process_is_surely_out(const struct process *process, const struct process_context *context) {
  return process->verdict == SCOPE_OUT && process->review == REVIEW_DONE &&
         !awaits_cmdline(process, context);
}

void process_judge(struct process *process, struct process_context *context,
                   const struct process *parent) {
  // A process stays a target when it rewrites its arguments.
  if (process->is_cmdline_read && scope_names(context->scope, &process->cmdline))
    process->target_reasons |= TARGET_BY_EARLIER_CMDLINE;
  process->verdict =
      scope_judge(context->scope,
                  &(struct scope_facts){process->pid, &process->cmdline, process->target_reasons});
  if (!context->needs_mappings || process->state == PROCESS_KERNEL_THREAD || !process->live_threads)
    return;
  if (process_may_be_wanted(process) || awaits_cmdline(process, context)) {
    hold_space_and_files(process, context, parent);
  } else {
    process_drop_space(process);
  }
}

void process_begin_exec(struct process *process, struct process_context *context,
                        uint64_t time_ns) {
  process_drop_space(process);
  if (context->needs_mappings) process->space = address_space_create();
  process->state = PROCESS_EXEC_LOADING;
  process->started_at_ns = time_ns;
  process->target_reasons &= ~TARGET_BY_EARLIER_CMDLINE;
  process->is_cmdline_read = false;
  process->named_in_epoch = 0;
  buffer_clear(&process->cmdline);
  process_title_reset(&process->title);
  process_read_cgroup(process, context);
  process_reconsider(process);
}

static bool wants_cmdline(const struct process *process, const struct process_context *context) {
  return process_may_be_wanted(process) || scope_needs_cmdline(context->scope);
}

void process_map(struct process *process, struct process_context *context,
                 const struct process *parent, const struct mapping_report *report,
                 uint64_t time_ns) {
  check_owner(process, context, time_ns);
  process->has_only_loaded_code = false;
  // What it replaces must not stay, or stacks would be wrong.
  if (process->space &&
      !address_space_map(&process->space, report, process_next_serial(), time_ns) &&
      !address_space_unmap(&process->space, report->start, report->end)) {
    process_drop_space(process);
    process_reconsider(process);
  }
  if (has_owner(process))
    pin_file(process, context, address_space_find(process->space, report->start));
  if (!process_is_in_exec(process) || !strcmp(report->path, "//anon")) return;
  // The executable is mapped first, and the vDSO last, just before the arguments are put in place.
  if (!process->cmdline.size && report->identity.inode)
    buffer_append_string(&process->cmdline, report->path);
  if (!strcmp(report->path, "[vdso]")) process->state = PROCESS_EXEC_MAPPED;
  if (process->state != PROCESS_EXEC_MAPPED) return;
  if (!process->is_cmdline_read && wants_cmdline(process, context) &&
      process_read_cmdline(process, context))
    process_judge(process, context, parent);
  // Any file after the vDSO is the new program's own doing.
  if (report->identity.inode && process->is_cmdline_read) process_end_exec(process);
}

// Servers rewrite their arguments after a fork, so they are read again at the first sample.
void process_review(struct process *process, struct process_context *context,
                    const struct process *parent, bool is_in_kernel) {
  process_reconsider(process);
  if (wants_cmdline(process, context)) process_read_cmdline(process, context);
  if (process->review == REVIEW_STALLED && !process->is_cmdline_read &&
      scope_needs_cmdline(context->scope)) {
    process->verdict = SCOPE_OUT;  // For now: its command line may exclude it.
    return;
  }
  process_judge(process, context, parent);
  if (process->verdict == SCOPE_MAYBE) {
    // During an exec we have only the program's path, which would use up a place of its own.
    if (is_in_kernel && process_is_in_exec(process) && !process->is_cmdline_read) return;
    process->verdict =
        scope_admit_additional(context->scope, &process->cmdline) ? SCOPE_IN : SCOPE_OUT;
    if (process->verdict == SCOPE_OUT) process_drop_space(process);
  }
  if (process->review == REVIEW_DUE && process->state != PROCESS_EXEC_LOADING)
    process->review = REVIEW_DONE;
}
