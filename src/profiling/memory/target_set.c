#include "src/profiling/memory/target_set.h"

#include <errno.h>
#include <fcntl.h>

#include "src/base/clock.h"
#include "src/profiling/common/task_packet.h"
#include "src/profiling/process/family.h"

enum { MAX_ADVICE = 100 };

static struct buffer pack_name(pid_t pid, const struct buffer *cmdline,
                               const struct proc_stat *stat) {
  struct process process = {pid, stat->parent, .cmdline = *cmdline};
  AUTO_BUFFER struct buffer cgroup = {0};
  if (!proc_file_read(&(struct proc){0}, &cgroup, 64 * KIB, pid, "cgroup"))
    process.cgroup = cgroup_names_parse((const char *)cgroup.data);
  struct thread thread = {pid, .process = &process};
  memcpy(thread.name, stat->name, sizeof thread.name);
  struct buffer packet = {0};
  if (!task_packet_pack(&packet, &thread, TASK_PACKET_WITH_PROCESS, CLOCK_BOOTTIME,
                        clock_ns(CLOCK_BOOTTIME)))
    buffer_deinit(&packet);
  return packet;
}

static const char *program_of(const struct buffer *cmdline) {
  return cmdline->size ? (const char *)cmdline->data : "";
}

// True the first time for a key, and only so often that the notes stay few.
static bool may_advise(struct heap_target_set *set, uint64_t key) {
  return set->advised.count < MAX_ADVICE && !hash_map_get(&set->advised, key) &&
         hash_map_put(&set->advised, key, set);
}

static const char *remedy_for(int failure) {
  switch (failure) {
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
  struct heap_target_set *set = target->set;
  if (target->channel.file < 0) return EMFILE;
  int failure = heap_target_attach(target, set->feed, clock_ns(CLOCK_REALTIME) - stat->age_ns)
                    ?: channel_activate(&target->channel, set->config);
  if (failure) return failure;
  memcpy(target->unseen.program, stat->name, sizeof target->unseen.program);
  target->unseen.first_malloc = target->channel.reader.control->first_malloc;
  unseen_memory_take(&target->unseen, residence_of_process(&target->proc, target->pid));
  return 0;
}

static void explain_obstacle(struct heap_target_set *set, pid_t pid, const char *program,
                             const char *obstacle) {
  set->counts.turned_away++;
  // A build may run one such program a thousand times.
  uint64_t key = *program ? hash_bytes(program, strlen(program)) : (uint64_t)pid;
  if (may_advise(set, key ^ (uintptr_t)obstacle))
    trace_notes_say(set->writer->notes, "cannot profile the heap of process %d (%.200s): %s", pid,
                    program, obstacle);
}

// Null if the process's control page shows no obstacle.
static const char *read_obstacle(const struct heap_process *process) {
  struct heap_control control = {0};
  if (pread(process->file, &control, sizeof control, 0) < 0 ||
      control.version != HEAP_PROTOCOL_VERSION)
    control.obstacle = HEAP_OTHER_VERSION;
  return control.obstacle ? heap_advice_on_obstacle(control.obstacle) : NULL;
}

static void add_target(struct heap_target_set *set, struct heap_process *process,
                       const struct buffer *cmdline, bool is_from_startup) {
  struct proc_stat stat;
  if ((process->target && process->target->set == set) ||
      !proc_read_stat(&(struct proc){0}, process->pid, process->pid, &stat))
    return;

  // Under a preload for all programs, our own helpers carry the library, and must not wait for us.
  if (stat.parent == getpid() && !set->registry->family) return;
  const char *obstacle = read_obstacle(process);
  if (obstacle) {
    explain_obstacle(set, process->pid, program_of(cmdline), obstacle);
    return;
  }
  set->counts.processes++;
  uint64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
  if (process->target) {
    dump_writer_dump(
        set->writer,
        &(struct heap_target){
            .pid = process->pid, .ending = ENDED_BY_OTHER_SESSION, .dumped_at_ns = now_ns},
        now_ns, DUMP_LAST);
    return;
  }
  struct heap_target *target = malloc(sizeof *target);
  int failure = ENOMEM;
  if (target) {
    *target = (struct heap_target){
        set,
        process,
        .pid = process->pid,
        is_from_startup,
        .dumped_at_ns = now_ns,
        .channel = {set->waker, .file = fcntl(process->file, F_DUPFD_CLOEXEC, 0)}};
    target->name_packet = pack_name(process->pid, cmdline, &stat);
    process->target = target;
    failure = start_target(target, &stat);
  }
  if (!failure) {
    LIST_INSERT_HEAD(&set->list, target, link);
    return;
  }
  trace_notes_say(set->writer->notes, "cannot profile the heap of process %d: %s; %s", process->pid,
                  strerror(failure), remedy_for(failure));
  set->counts.cut_short++;
  if (target) heap_target_destroy(target);
}

static void explain_absence(struct heap_target_set *set, pid_t pid, enum heap_presence presence,
                            const struct buffer *cmdline) {
  if (presence == LIBRARY_PRESENT || !cmdline->size || !may_advise(set, pid)) return;
  struct error advice;
  heap_advice_for(set->registry, pid, presence, &advice);
  trace_notes_say(set->writer->notes, "process %d (%.200s) %s", pid, cmdline->data, advice.message);
}

// At the start this adds the targets that are running. At the end it only explains those that
// have started since without the library.
static void look_at_process(struct heap_target_set *set, pid_t pid) {
  AUTO_BUFFER struct buffer cmdline = {0};
  if (set->config->wants_all || set->config->programs.count ||
      heap_config_names(set->config, pid, ""))
    proc_read_cmdline(&(struct proc){0}, pid, &cmdline);
  bool is_wanted_by_name = heap_config_names(set->config, pid, program_of(&cmdline));
  if (pid == getpid() || !(is_wanted_by_name || (set->config->wants_all && !set->is_closed)))
    return;
  struct heap_process *process;
  enum heap_presence presence = heap_registry_find(set->registry, pid, &process);
  if (process && !set->is_closed) add_target(set, process, &cmdline, false);
  if (is_wanted_by_name) explain_absence(set, pid, presence, &cmdline);
}

static void look_for_sandbox(struct heap_target_set *set, pid_t pid) {
  pid_t family = set->registry->family;
  struct heap_process *process;
  AUTO_BUFFER struct buffer cmdline = {0};
  if ((!family || proc_descends_from(&(struct proc){0}, pid, family)) &&
      heap_advice_count_unsafe_filters(pid) && proc_read_cmdline(&(struct proc){0}, pid, &cmdline))
    explain_absence(set, pid, heap_registry_find(set->registry, pid, &process), &cmdline);
}

// Taking only the pids that came after the family's keeps this cheap on a machine with many
// processes. They may have wrapped.
static void look_for_sandboxes(struct heap_target_set *set) {
  pid_t family = set->registry->family, last = family_read_last_pid();
  PROC_EACH (pid, &(struct proc){0}, 0)
    if (pid > family || (last < family && pid <= last)) look_for_sandbox(set, pid);
}

void heap_target_set_explain_sandboxed(struct heap_target_set *set) {
  if (set->registry->family) look_for_sandboxes(set);
}

void heap_target_set_add_running(struct heap_target_set *set) {
  if (!set->config->skips_running)
    PROC_EACH (pid, &(struct proc){0}, 0) look_at_process(set, pid);
}

void heap_target_set_offer(struct heap_target_set *set, struct heap_introduction introduction,
                           const struct buffer *cmdline) {
  if (set->is_closed || set->config->skips_new ||
      !(set->config->wants_all ||
        heap_config_names(set->config, introduction.pid, program_of(cmdline))))
    return;
  if (introduction.process) {
    add_target(set, introduction.process, cmdline, !introduction.was_running);
  } else {
    explain_obstacle(set, introduction.pid, program_of(cmdline), introduction.obstacle);
  }
}

void heap_target_set_explain_unseen(struct heap_target_set *set, const struct heap_target *target) {
  heap_growth_add(&set->counts.growth, &target->unseen, &target->usage);
  const char *program = target->unseen.program;
  struct error advice;
  if (target->ending < ENDED_BY_OVERRUN &&
      unseen_memory_explain(&target->unseen, &target->usage, set->config->interval_bytes,
                            target->is_from_startup, &advice) &&
      may_advise(set, hash_bytes(program, strlen(program))))
    trace_notes_say(set->writer->notes, "process %d (%s) %s", target->pid, program, advice.message);
}

void heap_target_set_explain_missing(struct heap_target_set *set) {
  if (!set->config->skips_new)
    PROC_EACH (pid, &(struct proc){0}, 0) look_at_process(set, pid);
  if (set->config->wants_all) look_for_sandboxes(set);
  if (set->counts.processes || set->advised.count) return;
  struct error how;
  heap_advice_on_starting(set->registry, &how);
  trace_notes_say(set->writer->notes,
                  "no process with the heap profiler's library matched; check the targets, and "
                  "start them with %s",
                  how.message);
}

void heap_target_set_deinit(struct heap_target_set *set) {
  for (struct heap_target *target = LIST_FIRST(&set->list), *next; target; target = next) {
    next = LIST_NEXT(target, link);
    heap_target_destroy(target);
  }
  hash_map_deinit(&set->advised);
}
