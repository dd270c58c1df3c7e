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
  free(thread);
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
  if (!process->live_threads++) process->is_settled = false;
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

static bool descends_from_target(const struct process_table *table, pid_t pid, pid_t parent) {
  struct pid_list ancestors = table->context.scope->ancestors;
  if (!ancestors.count || pid_list_has(ancestors, pid)) return ancestors.count;
  struct proc_stat stat = {.parent = parent};
  for (int depth = 0; stat.parent && depth < MAX_ANCESTORS; depth++) {
    const struct process *known = find_process(table, stat.parent);
    if (known || pid_list_has(ancestors, stat.parent)) return !known || known->is_descendant;
    if (!proc_read_stat(stat.parent, stat.parent, &stat)) break;
  }
  return false;
}

struct listing {
  struct process_table *table;
  struct process *process;
};

static void add_listed_thread(void *context, pid_t tid) {
  const struct listing *listing = context;
  struct proc_stat stat;
  if (proc_read_stat(listing->process->pid, tid, &stat) && !stat.is_zombie) {
    add_thread(listing->table, listing->process, tid, stat.name);
  }
}

// Adds a process that no record has announced.
static struct process *discover(struct process_table *table, pid_t pid) {
  struct process *process = add_process(table, pid);
  if (!process) return NULL;
  struct proc_stat stat = {.name = "swapper", .is_kernel_thread = !pid};
  bool exists = !pid || proc_read_stat(pid, pid, &stat);
  process->parent = stat.parent;
  process->is_kernel_thread = stat.is_kernel_thread;
  process->started_at_ns = clock_ns(CLOCK_REALTIME) - stat.age_ns;
  bool awaits_exec = table->context.is_of_new_processes && is_ancestor(table, pid);
  process->is_descendant = !awaits_exec && descends_from_target(table, pid, stat.parent);
  if (stat.is_zombie) {
    proc_list(pid, add_listed_thread, &(struct listing){table, process});
  } else if (exists) {
    add_thread(table, process, pid, stat.name);
  }
  process_read_cgroup(process, &table->context);
  if (scope_needs_cmdline(table->context.scope)) process_read_cmdline(process, &table->context);
  judge(table, process);
  if (process_may_be_wanted(process) && !process->is_cmdline_read) {
    process_read_cmdline(process, &table->context);
  }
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
  proc_read_stat(pid, tid, &stat);
  return add_thread(table, process, tid, stat.name);
}

void process_table_on_fork(struct process_table *table, pid_t pid, pid_t tid, pid_t parent_pid,
                           pid_t parent_tid, uint64_t time_ns) {
  if (pid <= 0) return;  // It is outside our pid namespace.
  const struct thread *creator = get_thread(table, parent_pid, parent_tid);
  if (!creator || tid == parent_tid) return;
  struct process *parent = creator->process;
  if (pid == parent_pid) {
    add_thread(table, parent, tid, creator->name);
    return;
  }
  struct process *child = add_process(table, pid);
  if (!child) return;
  child->parent = parent_pid;
  child->started_at_ns = time_ns;
  child->is_kernel_thread = parent->is_kernel_thread && parent_pid;
  child->is_descendant = parent->is_descendant || is_ancestor(table, pid);
  child->is_in_cgroup = parent->is_in_cgroup;
  child->is_cmdline_read = parent->is_cmdline_read;
  buffer_append(&child->cmdline, parent->cmdline.data, parent->cmdline.size);
  if (parent->space) child->space = address_space_retain(parent->space);
  add_thread(table, child, tid, creator->name);
  judge(table, child);
}

void process_table_on_exit(struct process_table *table, pid_t pid, pid_t tid, uint64_t time_ns) {
  struct thread *thread = pid > 0 ? get_thread(table, pid, tid) : NULL;
  if (!thread || thread->has_exited) return;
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

void process_table_on_rename(struct process_table *table, pid_t pid, pid_t tid, const char *name) {
  struct thread *thread = pid > 0 ? get_thread(table, pid, tid) : NULL;
  if (!thread) return;
  snprintf(thread->name, sizeof thread->name, "%s", name);
  thread->named_in_epoch = 0;
  if (tid == pid) thread->process->is_settled = false;  // It may have rewritten its arguments too.
}

void process_table_on_exec(struct process_table *table, pid_t pid, const char *name,
                           uint64_t time_ns) {
  const struct thread *thread = pid > 0 ? get_thread(table, pid, pid) : NULL;
  if (!thread) return;
  struct process *process = thread->process;
  free_threads(table, process);
  add_thread(table, process, pid, name);
  process_drop_space(process);
  if (table->context.needs_mappings) process->space = address_space_create();
  process->started_at_ns = time_ns;
  process->exec_state = EXEC_LOADING;
  process->is_descendant |= is_ancestor(table, pid);
  process->is_kernel_thread = process->is_cmdline_read = false;
  process->is_settled = process->was_named = false;
  process->named_in_epoch = 0;
  buffer_clear(&process->cmdline);
  process_read_cgroup(process, &table->context);
  judge(table, process);
}

void process_table_on_map(struct process_table *table, pid_t pid, pid_t tid,
                          const struct mapping_report *report, uint64_t time_ns) {
  const struct thread *thread = pid > 0 ? get_thread(table, pid, tid) : NULL;
  if (!thread) return;
  struct process *process = thread->process;
  process_check_owner(process, &table->context, time_ns);
  if (process->space) {
    // What it replaces must not stay, or stacks would be wrong.
    if (!address_space_map(&process->space, report, process_next_serial(), time_ns) &&
        !address_space_unmap(&process->space, report->start, report->end)) {
      process_drop_space(process);
      process->is_settled = false;
    }
    if (process->has_owner) {
      process_pin(process, &table->context, address_space_find(process->space, report->start));
    }
  }
  if (!process->exec_state || !strcmp(report->path, "//anon")) return;
  // The executable is mapped first, and the vDSO last, just before the arguments are put in place.
  if (!process->cmdline.size && report->identity.inode)
    buffer_append_string(&process->cmdline, report->path);
  if (!strcmp(report->path, "[vdso]")) process->exec_state = EXEC_MAPPED;
  if (process->exec_state == EXEC_MAPPED && !process->is_cmdline_read &&
      (process_may_be_wanted(process) || scope_needs_cmdline(table->context.scope)) &&
      process_read_cmdline(process, &table->context)) {
    judge(table, process);
  }
  // Any file after the vDSO is the new program's own doing.
  if (process->exec_state == EXEC_MAPPED && report->identity.inode && process->is_cmdline_read)
    process->exec_state = EXEC_NONE;
}

void process_table_on_loss(struct process_table *table) {
  struct process *process;
  HASH_MAP_EACH (process, &table->processes) {
    process_drop_space(process);
    process->is_settled = false;
    process->exec_state = EXEC_NONE;
    process->is_descendant |= is_ancestor(table, process->pid);
    process->was_named = false;
  }
}

// Servers rewrite their arguments after a fork, so they are read again at the first sample.
static void settle(struct process_table *table, struct process *process, bool is_in_kernel) {
  struct process_context *context = &table->context;
  process->is_stalled = false;
  if (process_may_be_wanted(process) || scope_needs_cmdline(context->scope)) {
    process_read_cmdline(process, context);
  }
  if (process->is_stalled && !process->is_cmdline_read && scope_needs_cmdline(context->scope)) {
    process->verdict = SCOPE_OUT;  // For now: its command line may exclude it.
    return;
  }
  judge(table, process);
  if (process->verdict == SCOPE_MAYBE) {
    // During an exec we have only the program's path, which would use up a place of its own.
    if (is_in_kernel && process->exec_state && !process->is_cmdline_read) return;
    process->verdict =
        scope_admit_additional(context->scope, &process->cmdline) ? SCOPE_IN : SCOPE_OUT;
    if (process->verdict == SCOPE_OUT) process_drop_space(process);
  }
  process->is_settled = process->exec_state != EXEC_LOADING && !process->is_stalled;
}

struct thread *process_table_for_sample(struct process_table *table, pid_t pid, pid_t tid,
                                        uint64_t cgroup_id, bool is_in_kernel) {
  struct thread *thread = get_thread(table, pid, tid);
  if (!thread) return NULL;
  struct process *process = thread->process;
  if (UNLIKELY(process->cgroup_id != cgroup_id) && !thread->has_exited) {
    process->cgroup_id = cgroup_id;
    process->is_settled = false;
    process_read_cgroup(process, &table->context);
  }
  if (UNLIKELY(!process->is_settled)) settle(table, process, is_in_kernel);
  return process->verdict == SCOPE_IN ? thread : NULL;
}

static void list_process(void *context, pid_t pid) {
  (void)VECTOR_PUSH(&((struct process_table *)context)->unscanned, pid);
}

void process_table_begin_scan(struct process_table *table) {
  const struct scope *scope = table->context.scope;
  if (!scope_is_by_pid_only(scope) && !table->context.is_of_new_processes)
    proc_list(0, list_process, table);
  // The list is taken from its end, and these are surely wanted.
  for (size_t i = 0; i < scope->target_pids.count; i++)
    list_process(table, scope->target_pids.items[i]);
  for (size_t i = 0; i < scope->ancestors.count; i++)
    list_process(table, scope->ancestors.items[i]);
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

void process_table_sweep(struct process_table *table) {
  VECTOR(pid_t) gone = {0};
  struct thread *thread;
  HASH_MAP_EACH (thread, &table->threads) {
    if (thread->has_exited || !thread->tid) continue;
    // One that has only just gone still has records on their way.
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
  }
  hash_map_free_all(&table->processes);
  hash_map_free_all(&table->threads);
  VECTOR_FREE(&table->unscanned);
}
