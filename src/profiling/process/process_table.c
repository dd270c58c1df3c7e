#include "src/profiling/process/process_table.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "src/base/clock.h"

// Tearing down a large address space takes a while, after the exit is reported.
#define EXIT_GRACE_NS (5 * NS_PER_S)
#define SCAN_SLICE_NS (3 * NS_PER_MS)
enum { MAX_EXITED_THREADS = 4096, MAX_ANCESTORS = 256 };

void process_table_init(struct process_table *table, struct process_context context) {
  *table = (struct process_table){.context = context};
  TAILQ_INIT(&table->exited);
}

static struct process *find_process(const struct process_table *table, pid_t pid) {
  return hash_map_get(&table->processes, pid);
}

static void free_thread(struct process_table *table, struct thread *thread) {
  hash_map_remove(&table->threads, thread->tid);
  LIST_REMOVE(thread, sibling_link);
  if (thread->has_exited) {
    TAILQ_REMOVE(&table->exited, thread, exited_link);
    table->exited_count--;
  } else {
    thread->process->live_threads--;
  }
  free(thread->full_name);
  free(thread);
}

static void rename_thread(struct thread *thread, const char *name) {
  snprintf(thread->name, sizeof thread->name, "%s", name);
  free(thread->full_name);
  thread->full_name = NULL;
  thread->named_in_epoch = thread->name_searches = 0;
}

static void free_threads(struct process_table *table, struct process *process) {
  for (struct thread *thread = LIST_FIRST(&process->threads), *next; thread; thread = next) {
    next = LIST_NEXT(thread, sibling_link);
    free_thread(table, thread);
  }
}

static void free_process(struct process_table *table, struct process *process) {
  if (!process) return;
  free_threads(table, process);
  hash_map_remove(&table->processes, process->pid);
  process_drop_space(process);
  buffer_deinit(&process->cmdline);
  process_title_reset(&process->title);
  free(process);
}

// Also frees its process, if that has no other thread and is not `kept`.
static void remove_thread(struct process_table *table, struct thread *thread,
                          const struct process *kept) {
  if (!thread) return;
  struct process *process = thread->process;
  free_thread(table, thread);
  if (LIST_EMPTY(&process->threads) && process != kept) free_process(table, process);
}

static struct thread *add_thread(struct process_table *table, struct process *process, pid_t tid,
                                 const char *name) {
  struct thread *thread = calloc(1, sizeof *thread);
  if (!thread) return NULL;
  snprintf(thread->name, sizeof thread->name, "%s", name);
  remove_thread(table, hash_map_get(&table->threads, tid), process);
  if (!hash_map_put(&table->threads, tid, thread)) {
    free(thread);
    return NULL;
  }
  thread->tid = tid;
  thread->process = process;
  LIST_INSERT_HEAD(&process->threads, thread, sibling_link);
  // A process that seemed to have ended had a thread that we did not know.
  if (!process->live_threads++) process_reconsider(process);
  return thread;
}

static struct process *add_process(struct process_table *table, pid_t pid) {
  free_process(table, find_process(table, pid));
  struct process *process = calloc(1, sizeof *process);
  if (!process || !hash_map_put(&table->processes, pid, process)) {
    free(process);
    return NULL;
  }
  process->pid = pid;
  return process;
}

static void judge(struct process_table *table, struct process *process) {
  process_judge(process, &table->context, find_process(table, process->parent));
}

static bool is_ancestor(const struct process_table *table, pid_t pid) {
  return pid_list_has(table->context.scope->ancestors, pid);
}

static void mark_if_ancestor(const struct process_table *table, struct process *process) {
  if (is_ancestor(table, process->pid)) process->target_reasons |= TARGET_BY_DESCENT;
}

static bool is_target_parent(const struct process_table *table, pid_t pid) {
  return pid_list_has(table->context.scope->parents, pid);
}

// Our shell may be a target, and its user does not mean us or our helpers.
static bool is_profiler(const struct process_table *table, pid_t pid) {
  return table->context.scope->parents.count && pid == getpid();
}

// For a process whose fork we did not see. `stat` is its own.
static bool descends_from_target(struct process_table *table, pid_t pid, struct proc_stat stat) {
  const struct scope *scope = table->context.scope;
  if (is_ancestor(table, pid)) return true;
  if ((!scope->ancestors.count && !scope->parents.count) || is_profiler(table, pid)) return false;
  for (int depth = 0; stat.parent && depth < MAX_ANCESTORS; depth++) {
    if (is_profiler(table, stat.parent)) return false;
    if (is_target_parent(table, stat.parent)) return true;
    const struct process *known = find_process(table, stat.parent);
    if (known || is_ancestor(table, stat.parent))
      return !known || (known->target_reasons & TARGET_BY_DESCENT);
    if (!proc_read_stat(&table->context.proc, stat.parent, stat.parent, &stat)) break;
  }
  return false;
}

static void add_live_threads(struct process_table *table, struct process *process) {
  struct proc_stat stat;
  PROC_EACH (tid, &table->context.proc, process->pid)
    if (proc_read_stat(&table->context.proc, process->pid, tid, &stat) && !stat.is_zombie)
      add_thread(table, process, tid, stat.name);
}

// Adds a process that no record has announced.
static struct process *discover(struct process_table *table, pid_t pid) {
  struct process *process = add_process(table, pid);
  if (!process) return NULL;
  struct proc_stat stat = {.name = "swapper", .is_kernel_thread = !pid};
  bool exists = !pid || proc_read_stat(&table->context.proc, pid, pid, &stat);
  process->parent = stat.parent;
  if (stat.is_kernel_thread) process->state = PROCESS_KERNEL_THREAD;
  process->started_at_ns = clock_ns(CLOCK_REALTIME) - stat.age_ns;
  bool awaits_exec = table->context.is_of_new_processes && is_ancestor(table, pid);
  if (!awaits_exec && descends_from_target(table, pid, stat))
    process->target_reasons = TARGET_BY_DESCENT;
  table->has_had_descendants |= process->target_reasons && !is_ancestor(table, pid);
  if (stat.is_zombie) {
    add_live_threads(table, process);
  } else if (exists) {
    add_thread(table, process, pid, stat.name);
  }
  process_read_cgroup(process, &table->context);
  if (scope_needs_cmdline(table->context.scope)) process_read_cmdline(process, &table->context);
  judge(table, process);
  if (process_may_be_wanted(process) && !process->is_cmdline_read)
    process_read_cmdline(process, &table->context);
  process_name_cgroup(process, &table->context);
  return process;
}

static struct thread *get_thread(struct process_table *table, pid_t pid, pid_t tid) {
  struct thread *thread = hash_map_get(&table->threads, tid);
  if (thread && thread->process->pid == pid) return thread;
  if (pid < 0 || tid < 0) return NULL;  // A task that has been reaped, in its last moments.
  struct process *process = find_process(table, pid);
  if (!process) process = discover(table, pid);
  if (!process) return NULL;
  thread = hash_map_get(&table->threads, tid);
  if (thread && thread->process == process) return thread;
  struct proc_stat stat = {0};
  proc_read_stat(&table->context.proc, pid, tid, &stat);
  return add_thread(table, process, tid, stat.name);
}

static void on_fork(struct process_table *table, const struct task_change *change) {
  pid_t pid = change->pid, tid = change->tid, parent_pid = change->parent_pid;
  const struct thread *creator = get_thread(table, parent_pid, change->parent_tid);
  if (!creator || tid == change->parent_tid) return;
  struct process *parent = creator->process;
  if (pid == parent_pid) {
    add_thread(table, parent, tid, creator->name);
    return;
  }
  struct process *child = add_process(table, pid);
  if (!child) return;
  child->parent = parent_pid;
  child->started_at_ns = change->real_time_ns;
  if (parent->state == PROCESS_KERNEL_THREAD && parent_pid) child->state = PROCESS_KERNEL_THREAD;
  child->target_reasons = parent->target_reasons & ~TARGET_BY_EARLIER_CMDLINE;
  if (change->is_found_later || is_target_parent(table, parent_pid))
    child->target_reasons |= TARGET_BY_DESCENT;
  table->has_had_descendants |= child->target_reasons & TARGET_BY_DESCENT;
  mark_if_ancestor(table, child);
  child->cgroup = parent->cgroup;
  child->is_cmdline_read = parent->is_cmdline_read;
  buffer_append(&child->cmdline, parent->cmdline.data, parent->cmdline.size);
  if (parent->space) child->space = address_space_retain(parent->space);
  add_thread(table, child, tid, creator->name);
  judge(table, child);
}

static void on_thread_exit(struct process_table *table, struct thread *thread, uint64_t time_ns) {
  if (thread->has_exited) return;
  thread->has_exited = true;
  thread->exited_at_ns = time_ns;
  TAILQ_INSERT_TAIL(&table->exited, thread, exited_link);
  table->exited_count++;
  if (!--thread->process->live_threads) process_drop_space(thread->process);
  for (struct thread *oldest = TAILQ_FIRST(&table->exited), *next;
       oldest != thread &&
       (table->exited_count > MAX_EXITED_THREADS || oldest->exited_at_ns + EXIT_GRACE_NS < time_ns);
       oldest = next) {
    next = TAILQ_NEXT(oldest, exited_link);
    remove_thread(table, oldest, NULL);
  }
}

static void on_exec(struct process_table *table, struct process *process,
                    const struct task_change *change) {
  free_threads(table, process);
  add_thread(table, process, process->pid, change->name);
  process_begin_exec(process, &table->context, change->real_time_ns);
  mark_if_ancestor(table, process);
  judge(table, process);
  process_name_cgroup(process, &table->context);
}

static void read_again(const struct process_table *table, struct process *process) {
  process_drop_space(process);
  process_end_exec(process);
  process_reconsider(process);
  process->target_reasons &= ~TARGET_BY_EARLIER_CMDLINE;
  mark_if_ancestor(table, process);
}

// For a thread that has ended, what we have is better than nothing.
static void on_found_late(struct process_table *table, struct thread *thread) {
  struct proc_stat stat;
  if (!proc_read_stat(&table->context.proc, thread->process->pid, thread->tid, &stat) ||
      !stat.has_program)
    return;
  rename_thread(thread, stat.name);
  read_again(table, thread->process);
  judge(table, thread->process);
}

bool process_table_is_loading(const struct process_table *table, pid_t pid) {
  const struct process *process = find_process(table, pid);
  return process && process->state == PROCESS_EXEC_LOADING;
}

void process_table_apply(struct process_table *table, const struct task_change *change) {
  if (change->pid <= 0) return;  // The task is outside our pid namespace.
  if (change->kind == TASK_FORKED) return on_fork(table, change);
  struct thread *thread =
      get_thread(table, change->pid, change->kind == TASK_RAN_EXEC ? change->pid : change->tid);
  if (!thread) return;
  struct process *process = thread->process;
  if (change->kind == TASK_EXITED) {
    on_thread_exit(table, thread, change->real_time_ns);
  } else if (change->kind == TASK_RAN_EXEC) {
    on_exec(table, process, change);
  } else if (change->kind == TASK_MAPPED_CODE) {
    if (change->is_found_later && process->space &&
        address_space_has(process->space, &change->mapping))
      return;
    process_map(process, &table->context, find_process(table, process->parent), &change->mapping,
                change->real_time_ns);
  } else if (change->kind == TASK_FOUND_LATE) {
    on_found_late(table, thread);
  } else if (change->kind == TASK_RENAMED) {
    rename_thread(thread, change->name);
    if (thread->tid == process->pid) process_reconsider(process);  // The arguments may be new too.
  }
}

void process_table_on_loss(struct process_table *table) {
  struct process *process;
  HASH_MAP_EACH (process, &table->processes) read_again(table, process);
}

struct thread *process_table_for_sample(struct process_table *table, pid_t pid, pid_t tid,
                                        uint64_t cgroup_id, bool is_in_kernel) {
  struct thread *thread = get_thread(table, pid, tid);
  if (!thread) return NULL;
  struct process *process = thread->process;
  if (UNLIKELY(process->cgroup_id != cgroup_id) && !thread->has_exited) {
    process->cgroup_id = cgroup_id;
    process_reconsider(process);
    process_read_cgroup(process, &table->context);
  }
  if (UNLIKELY(process->review != REVIEW_DONE))
    process_review(process, &table->context, find_process(table, process->parent), is_in_kernel);
  return process->verdict == SCOPE_IN ? thread : NULL;
}

void process_table_begin_scan(struct process_table *table) {
  const struct scope *scope = table->context.scope;
  if ((!scope_is_by_pid_only(scope) || scope->parents.count) && !table->context.is_of_new_processes)
    PROC_EACH (pid, &table->context.proc, 0) (void)VECTOR_PUSH(&table->unscanned, pid);
  // The list is taken from its end, and these are surely wanted.
  for (size_t i = 0; i < scope->target_pids.count; i++)
    (void)VECTOR_PUSH(&table->unscanned, scope->target_pids.items[i]);
  for (size_t i = 0; i < scope->ancestors.count; i++)
    (void)VECTOR_PUSH(&table->unscanned, scope->ancestors.items[i]);
}

bool process_table_scan(struct process_table *table) {
  uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + SCAN_SLICE_NS;
  while (table->unscanned.count && clock_ns(CLOCK_MONOTONIC) < end_ns) {
    pid_t pid = table->unscanned.items[--table->unscanned.count];
    struct process *process = pid > 0 && !find_process(table, pid) ? discover(table, pid) : NULL;
    if (process && LIST_EMPTY(&process->threads)) free_process(table, process);
  }
  if (!table->unscanned.count) VECTOR_FREE(&table->unscanned);
  return !table->unscanned.count;
}

bool process_table_has_live_descendants(const struct process_table *table) {
  const struct process *process;
  HASH_MAP_EACH (process, &table->processes) {
    if (process->live_threads && (process->target_reasons & TARGET_BY_DESCENT)) return true;
  }
  return false;
}

void process_table_sweep(struct process_table *table) {
  VECTOR(pid_t) gone = {0};
  struct thread *thread;
  HASH_MAP_EACH (thread, &table->threads) {
    if (thread->has_exited || !thread->tid) continue;
    // A thread that has just gone still has records on their way.
    if (thread->was_missing) (void)VECTOR_PUSH(&gone, thread->tid);
    thread->was_missing = tgkill(thread->process->pid, thread->tid, 0) && errno == ESRCH;
  }
  VECTOR_EACH (tid, &gone) remove_thread(table, hash_map_get(&table->threads, *tid), NULL);
  VECTOR_FREE(&gone);
}

void process_table_deinit(struct process_table *table) {
  struct process *process;
  HASH_MAP_EACH (process, &table->processes) {
    process_drop_space(process);
    buffer_deinit(&process->cmdline);
    process_title_reset(&process->title);
  }
  struct thread *thread;
  HASH_MAP_EACH (thread, &table->threads) free(thread->full_name);
  hash_map_free_all(&table->processes);
  hash_map_free_all(&table->threads);
  VECTOR_FREE(&table->unscanned);
}
