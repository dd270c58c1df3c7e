#include "src/session/heap_session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>

#include "src/base/clock.h"
#include "src/profiling/process/proc.h"

enum {
  FIRST_DUMPS_MS = 70,
  MAX_ENVIRONMENT_BYTES = 2 * 1024 * 1024,  // The kernel's usual limit.
  AGE_SLACK_MS = 1000,                      // For /proc's coarse times, and for the search itself.
};

static bool has_our_variable(const struct heap_session *heap, pid_t pid) {
  const char *name = heap->preload.socket_name;
  struct proc proc = {0};
  struct proc_stat stat;
  AUTO_BUFFER struct buffer environment = {0};
  return proc_read_stat(&proc, pid, pid, &stat) &&
         stat.age_ns <= (heap->base.duration_ms + AGE_SLACK_MS) * NS_PER_MS &&
         !proc_file_read(&proc, &environment, MAX_ENVIRONMENT_BYTES, pid, "environ") &&
         memmem(environment.data, environment.size, name, strlen(name));
}

// The command's orphans are no longer below us, and no kernel events follow them. So they are known
// by the profiler's library, or by its variable in their environment. Neither sign is enough alone:
// a process that was forked a moment ago has not introduced itself yet, and a server may have
// written its title over its environment.
static bool are_descendants_running(const struct heap_session *heap) {
  const struct heap_process *process;
  HASH_MAP_EACH (process, &heap->context.registry.by_pid) {
    if (!poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0)) return true;
  }
  PROC_EACH (pid, &(struct proc){0}, 0)
    if (has_our_variable(heap, pid)) return true;
  return false;
}

// Past these limits a recording would start, replace the old trace, and then come out empty.
static bool check_limits(struct error *error) {
  enum { FREE_DESCRIPTORS = 37, FILE_BYTES = HEAP_RING_OFFSET + DEFAULT_RING_BYTES };
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  uint64_t needed = 0;
  for (int spare = 0; spare < FREE_DESCRIPTORS; needed++) spare += fcntl((int)needed, F_GETFD) < 0;
  if (limit.rlim_cur < needed)
    return error_set(error,
                     "ulimit -n is %" PRIu64 ", which is too few descriptors; raise it to %" PRIu64
                     ", and by 4 for each further process that runs at one time",
                     (uint64_t)limit.rlim_cur, needed);
  return heap_file_may_grow_to(FILE_BYTES) ||
         error_set(error,
                   "ulimit -f is too low for the memory file through which a program reports; "
                   "raise it to at least %d KiB",
                   FILE_BYTES / 1024);
}

static bool prepare(struct session *session, struct child_options *child, struct error *error) {
  struct heap_session *heap = (struct heap_session *)session;
  child->variables = heap->preload.variables;
  if (!check_limits(error)) return false;
  if (child->command) return preload_init(&heap->preload, child->command[0], error);
  preload_look_at_process(&heap->preload, *heap->attachments.pids.items);
  return attachments_prepare(&heap->attachments, error) ||
         preload_add_allocator_to(&heap->preload, error);
}

// Only the command's family knows the socket, so that is what `wants_all` comes to.
static bool start(struct session *session, struct error *error) {
  struct heap_session *heap = (struct heap_session *)session;
  bool has_command = session->options.command;
  if (!heap_context_init(&heap->context, &session->loop,
                         has_command ? heap->preload.socket_name : NULL, error))
    return false;
  heap->context.registry.family = has_command ? getpid() : 0;
  heap->config.wants_all = heap->config.skips_running = heap->config.waits_for_room = true;
  heap->config.ring_bytes = DEFAULT_RING_BYTES;
  if (!heap->config.dump_interval_ms && !heap->config.dumps_at_peak) {
    heap->config.dump_phase_ms = heap->config.dump_interval_ms = FIRST_DUMPS_MS;
    heap->config.dumps_ever_more_seldom = true;
  }
  return session_add_source(session, &heap->context.base, &heap->config, error) &&
         (has_command || attachments_start(&heap->attachments, &heap->context.registry, error));
}

static void print_progress(const struct session *session) {
  const struct instance *instance = session_instance(session, 0);
  fprintf(stderr, "%" PRIu64 " samples, %" PRIu64 " profiles cut short", instance->totals.written,
          heap_instance_count_processes(instance).cut_short);
}

static void on_sampling_ended(struct session *session) {
  struct heap_session *heap = (struct heap_session *)session;
  attachments_end(&heap->attachments);
  heap->has_missed_descendants = !session->options.is_quiet &&
                                 session_may_miss_descendants(session) &&
                                 are_descendants_running(heap);
}

static void deinit(struct session *session) {
  struct heap_session *heap = (struct heap_session *)session;
  preload_deinit(&heap->preload, heap->preload.keeper > 0 && are_descendants_running(heap));
  attachments_deinit(&heap->attachments);
  heap_context_deinit(&heap->context.base);
}

int heap_session_run(struct heap_session *heap) {
  static const struct session_profiler profiler = {prepare, start, print_progress,
                                                   on_sampling_ended, deinit};
  return session_run(&heap->base, &profiler, pid_list_of(&heap->attachments.pids));
}
