#include "src/profiling/memory/roster.h"

#include <errno.h>
#include <fcntl.h>

#include "src/base/clock.h"
#include "src/profiling/common/task_packet.h"
#include "src/profiling/memory/advice.h"

enum { MAX_ADVICE = 100 };

static struct buffer pack_name(pid_t pid, const struct buffer *cmdline,
                               const struct proc_stat *stat) {
  struct process process = {pid, stat->parent, .cmdline = *cmdline};
  struct thread thread = {pid, .process = &process};
  memcpy(thread.name, stat->name, sizeof thread.name);
  struct buffer packet = {0};
  if (!task_packet_pack(&packet, &thread, true, CLOCK_BOOTTIME, clock_ns(CLOCK_BOOTTIME)))
    buffer_deinit(&packet);
  return packet;
}

// True the first time for a key, and only so often that the notes stay few.
static bool may_advise(struct heap_roster *roster, uint64_t key) {
  return roster->advised.count < MAX_ADVICE && !hash_map_get(&roster->advised, key) &&
         hash_map_put(&roster->advised, key, roster);
}

static const char *remedy_for(int failure) {
  switch (failure) {
    case EPROTO:
      return "start it again with this version's library";
    case EFBIG:
      return "raise the profiler's ulimit -f, which covers the ring too, or lower shmem_size_bytes";
    case EMFILE:
      return "raise the profiler's ulimit -n";
    case ESRCH:
      return "it has ended, or has changed its user";
    default:
      return "check the profiler's limits on threads and memory";
  }
}

// Returns an errno, or zero.
static int start_target(struct heap_target *target, const struct proc_stat *stat) {
  struct heap_roster *roster = target->roster;
  if (target->channel.file < 0) return EMFILE;
  int failure = heap_target_take_hold(target, roster->feed, clock_ns(CLOCK_REALTIME) - stat->age_ns)
                    ?: channel_activate(&target->channel, roster->config);
  if (failure) return failure;
  memcpy(target->unseen.program, stat->name, sizeof target->unseen.program);
  target->unseen.first_malloc = target->channel.reader.control->first_malloc;
  target->unseen.misses_calls = target->channel.reader.control->misses_calls;
  unseen_memory_measure(&target->unseen, target->pid);
  return 0;
}

static void add_target(struct heap_roster *roster, struct heap_process *process,
                       const struct buffer *cmdline, bool is_from_startup) {
  struct proc_stat stat;
  if ((process->target && process->target->roster == roster) ||
      !proc_read_stat(&(struct proc){0}, process->pid, process->pid, &stat))
    return;

  // Under a preload for all programs, our own helpers carry the library, and must not wait for us.
  if (stat.parent == getpid() && !roster->registry->family) return;
  roster->counts.processes++;
  uint64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
  if (process->target) {
    dump_writer_dump(
        roster->writer,
        &(struct heap_target){
            .pid = process->pid, .ending = ENDED_BY_OTHER_SESSION, .dumped_at_ns = now_ns},
        now_ns, DUMP_LAST);
    return;
  }
  struct heap_target *target = malloc(sizeof *target);
  int failure = ENOMEM;
  if (target) {
    *target = (struct heap_target){
        roster,
        process,
        .pid = process->pid,
        is_from_startup,
        .dumped_at_ns = now_ns,
        .channel = {roster->waker, .file = fcntl(process->file, F_DUPFD_CLOEXEC, 0)}};
    target->name_packet = pack_name(process->pid, cmdline, &stat);
    process->target = target;
    failure = start_target(target, &stat);
  }
  if (!failure) {
    LIST_INSERT_HEAD(&roster->targets, target, link);
    return;
  }
  trace_notes_say(roster->writer->notes, "cannot profile the heap of process %d: %s; %s",
                  process->pid, strerror(failure), remedy_for(failure));
  roster->counts.cut_short++;
  if (target) heap_target_destroy(target);
}

static bool is_named(const struct heap_roster *roster, pid_t pid, const struct buffer *cmdline) {
  return heap_config_names(roster->config, pid, cmdline->size ? (const char *)cmdline->data : "");
}

// At the start this takes up the targets that are running. At the end it only explains those that
// have started since without the library.
static void look_at_process(void *context, pid_t pid) {
  struct heap_roster *roster = context;
  const Pb__HeapprofdConfig *message = roster->config->message;
  AUTO_BUFFER struct buffer cmdline = {0};
  if (message->all || message->n_process_cmdline || is_named(roster, pid, &cmdline))
    proc_read_cmdline(&(struct proc){0}, pid, &cmdline);
  bool is_wanted_by_name = is_named(roster, pid, &cmdline);
  if (pid == getpid() || !(is_wanted_by_name || (message->all && !roster->is_closed))) return;
  struct heap_process *process;
  enum heap_presence presence = heap_registry_find(roster->registry, pid, &process);
  if (process && !roster->is_closed) add_target(roster, process, &cmdline, false);
  if (process || !is_wanted_by_name || !cmdline.size || !may_advise(roster, pid)) return;
  struct error advice;
  heap_advice_for(roster->registry, pid, presence, &advice);
  trace_notes_say(roster->writer->notes, "process %d (%.200s) %s", pid, cmdline.data,
                  advice.message);
}

void heap_roster_take_running(struct heap_roster *roster) {
  if (!roster->config->message->no_running)
    proc_list(&(struct proc){0}, 0, look_at_process, roster);
}

static bool wants_new(const struct heap_roster *roster, pid_t pid, const struct buffer *cmdline) {
  const Pb__HeapprofdConfig *message = roster->config->message;
  return !roster->is_closed && !message->no_startup &&
         (message->all || is_named(roster, pid, cmdline));
}

void heap_roster_take_new(struct heap_roster *roster, struct heap_process *process,
                          const struct buffer *cmdline) {
  if (wants_new(roster, process->pid, cmdline)) add_target(roster, process, cmdline, true);
}

void heap_roster_explain_turned_away(struct heap_roster *roster, pid_t pid,
                                     const struct buffer *cmdline, const char *reason) {
  if (!wants_new(roster, pid, cmdline)) return;
  roster->counts.turned_away++;
  // A build may run one such program a thousand times.
  uint64_t key = cmdline->size ? hash_bytes(cmdline->data, strlen((const char *)cmdline->data)) ^
                                     (uintptr_t)reason
                               : (uint64_t)pid;
  if (may_advise(roster, key))
    trace_notes_say(roster->writer->notes, "cannot profile the heap of process %d (%.200s): %s",
                    pid, cmdline->size ? (const char *)cmdline->data : "", reason);
}

void heap_roster_explain_unseen(struct heap_roster *roster, const struct heap_target *target) {
  const char *program = target->unseen.program;
  struct error advice;
  if (target->ending < ENDED_BY_OVERRUN &&
      unseen_memory_explain(&target->unseen, &target->usage, roster->config->interval_bytes,
                            &advice) &&
      may_advise(roster, hash_bytes(program, strlen(program))))
    trace_notes_say(roster->writer->notes, "process %d (%s) %s", target->pid, program,
                    advice.message);
}

void heap_roster_explain_missing(struct heap_roster *roster) {
  const Pb__HeapprofdConfig *message = roster->config->message;
  if (!message->no_startup) proc_list(&(struct proc){0}, 0, look_at_process, roster);
  if (roster->counts.processes || roster->advised.count) return;
  struct error how;
  heap_advice_on_starting(roster->registry, &how);
  trace_notes_say(roster->writer->notes,
                  "no process with the heap profiler's library matched; check the targets, and "
                  "start them with %s",
                  how.message);
}

void heap_roster_deinit(struct heap_roster *roster) {
  for (struct heap_target *target = LIST_FIRST(&roster->targets), *next; target; target = next) {
    next = LIST_NEXT(target, link);
    heap_target_destroy(target);
  }
  hash_map_deinit(&roster->advised);
}
