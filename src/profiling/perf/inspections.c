#include "src/profiling/perf/inspections.h"

#include <fcntl.h>

#include "src/base/handle.h"
#include "src/base/text.h"
#include "src/profiling/runtimes/runtimes.h"
#include "src/tracing/wire.h"

enum {
  LEAST_PAUSE_MS = 20,
  PAUSE_WITHOUT_TASKS_MS = 200,
  PAUSE_FOR_NAMES_MS = 100,
  // A pause is so many times as long as the looks at all processes would take.
  PAUSES_PER_TASK_LOOK = 30,
  PAUSES_PER_NAME_LOOK = 200,
  MAX_NAME_SEARCHES = 3,
  TICK_MS = 5,
};

enum { OF_THREADS, OF_TASKS };

struct inspected {
  struct runtime_user user;
  struct look {
    uint64_t hint;
    uint64_t due_at_ns;  // All ones while a look is on its way.
  } looks[2];
  uint64_t tasks_known_until_ns;
};

static uint64_t now_of(const struct inspections *inspections) {
  return clock_ns(inspections->intake->config->clock);
}

// Null once it has ended, or runs another program.
static struct process *process_of(const struct inspections *inspections,
                                  const struct runtime_user *user) {
  struct process *process = hash_map_get(&inspections->intake->processes.processes, user->pid);
  return process && process->space && process->space->owner.serial == user->serial &&
                 process->verdict == SCOPE_IN && process->live_threads
             ? process
             : NULL;
}

// `time_ns` is as in the entry.
static void look(struct inspections *inspections, struct inspected *inspected,
                 struct process *process, uint64_t time_ns) {
  struct intake *intake = inspections->intake;
  struct process_context *context = &intake->processes.context;
  struct look *state = &inspected->looks[time_ns ? OF_TASKS : OF_THREADS];
  AUTO_CLOSE int memory =
      proc_file_open(&context->proc, process_live_tid(process), "mem", O_RDONLY);
  state->due_at_ns = now_of(inspections) + NS_PER_S;
  struct inspection_job job = {
      .address = inspected->user.address,
      memory,
      {.hint = state->hint, .is_of_tasks = time_ns, inspections->is_one_look},
      runtimes_get(inspected->user.runtime)->task_marker};
  if (memory < 0 || context->look_ahead(context, process->pid, NULL) ||
      !unwind_queue_add_inspection(&intake->instance->feed, process->space, job))
    return;
  take_fd(&memory);
  state->due_at_ns = UINT64_MAX;
  entries_add_with(&intake->instance->feed,
                   (struct entry){ENTRY_INSPECTED, CPU_MODE_USER, .pid = process->pid, process->pid,
                                  now_of(inspections)},
                   (uint64_t[]){time_ns, inspected->user.serial}, 2 * sizeof(uint64_t));
}

static void look_at_tasks(struct inspections *inspections, struct inspected *inspected,
                          struct process *process) {
  uint64_t now_ns = now_of(inspections), since_ns = inspected->tasks_known_until_ns;
  inspected->tasks_known_until_ns = now_ns;
  look(inspections, inspected, process, MAX(now_ns - MIN(since_ns, now_ns), 1));
}

static bool lists_tasks(const struct inspections *inspections, const struct inspected *inspected) {
  const struct scope *scope = inspections->intake->processes.context.scope;
  return inspections->wants_tasks && runtimes_get(inspected->user.runtime)->list_tasks &&
         scope_wants_thread(scope, inspected->user.pid, 0);
}

static bool drop_if_gone(void *inspected, void *inspections) {
  if (process_of(inspections, &((struct inspected *)inspected)->user)) return false;
  free(inspected);
  return true;
}

static void on_tick(uv_timer_t *timer) {
  struct inspections *inspections = timer->data;
  struct inspected *inspected;
  uint64_t now_ns = now_of(inspections), next_ns = now_ns + NS_PER_S;
  bool has_looked = false;
  hash_map_remove_if(&inspections->processes, drop_if_gone, inspections);
  HASH_MAP_EACH (inspected, &inspections->processes) {
    struct process *process = process_of(inspections, &inspected->user);
    if (!process || !lists_tasks(inspections, inspected)) continue;
    if (inspected->looks[OF_TASKS].due_at_ns <= now_ns + TICK_MS * NS_PER_MS) {
      look_at_tasks(inspections, inspected, process);
      has_looked = true;
    }
    next_ns = MIN(next_ns, inspected->looks[OF_TASKS].due_at_ns);
  }
  if (has_looked) unwind_queue_submit(&inspections->intake->instance->feed);
  uv_timer_start(timer, on_tick, (next_ns - now_ns) / NS_PER_MS + 1, 0);
}

static void tick_soon(struct inspections *inspections, uint64_t pause_ms) {
  uv_timer_t *timer = inspections->timer;
  if (timer && !inspections->has_ended && !inspections->is_one_look &&
      (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > pause_ms))
    uv_timer_start(timer, on_tick, pause_ms, 0);
}

// The kernel's name of a thread is cut at 15 bytes, or is the one that it has inherited.
static bool wants_names(const struct inspections *inspections, struct process *process) {
  const struct thread *first = hash_map_get(&inspections->intake->processes.threads, process->pid);
  struct thread *thread;
  bool is_wanted = inspections->is_one_look;
  LIST_FOREACH(thread, &process->threads, sibling_link) {
    if (thread == first || thread->has_exited || thread->full_name || !thread->named_in_epoch ||
        thread->name_searches == MAX_NAME_SEARCHES ||
        (strlen(thread->name) + 1 < sizeof thread->name && first &&
         strcmp(thread->name, first->name) != 0))
      continue;
    thread->name_searches++;
    is_wanted = true;
  }
  return is_wanted;
}

static struct inspected *find_or_add(struct inspections *inspections,
                                     const struct runtime_user *user,
                                     const struct process *process) {
  struct inspected *inspected = hash_map_get(&inspections->processes, user->pid);
  if (inspected && inspected->user.serial == user->serial) return inspected;
  uint64_t real_offset_ns = clock_real_time_offset_ns(inspections->intake->config->clock);
  uint64_t started_at_ns = process->started_at_ns - MIN(real_offset_ns, process->started_at_ns);
  hash_map_put_copy(
      &inspections->processes, user->pid,
      &(struct inspected){*user, .tasks_known_until_ns = MAX(inspections->start_ns, started_at_ns)},
      sizeof *inspected);
  inspections->timer =
      inspections->timer
          ?: handle_new_timer(inspections->intake->instance->context->loop, inspections);
  tick_soon(inspections, inspections->wants_tasks ? 0 : 1000);
  return hash_map_get(&inspections->processes, user->pid);
}

void inspections_learn(struct inspections *inspections, const struct runtime_findings *findings) {
  VECTOR_EACH (user, &findings->users) {
    const struct runtime *runtime = runtimes_get(user->runtime);
    struct process *process =
        inspections->has_ended && !inspections->is_one_look ? NULL : process_of(inspections, user);
    bool lists_threads =
        runtime->list_threads && process && (process->live_threads > 1 || inspections->is_one_look);
    if (!process || !(lists_threads || (runtime->list_tasks && inspections->wants_tasks))) continue;
    struct inspected *inspected = find_or_add(inspections, user, process);
    if (inspected && inspections->is_one_look && lists_tasks(inspections, inspected) &&
        !inspected->looks[OF_TASKS].due_at_ns)
      look_at_tasks(inspections, inspected, process);
    if (inspected && lists_threads &&
        inspected->looks[OF_THREADS].due_at_ns <= now_of(inspections) &&
        wants_names(inspections, process))
      look(inspections, inspected, process, 0);
  }
}

// By the id that the process itself knows.
static void list_threads(struct inspections *inspections, struct process *process,
                         struct hash_map *threads) {
  AUTO_BUFFER struct buffer status = {0};
  struct thread *thread;
  pid_t inner_pid = process->space->owner.inner_pid;
  LIST_FOREACH(thread, &process->threads, sibling_link) {
    pid_t tid = thread->tid;
    if (inner_pid && inner_pid != process->pid)
      tid =
          proc_file_read(&inspections->intake->processes.context.proc, &status, MIB, tid, "status")
              ? 0
              : proc_parse_inner_tid(&status);
    if (tid && !thread->has_exited) hash_map_put(threads, tid, thread);
  }
}

static void add_lock(struct inspections *inspections, const struct thread *thread,
                     const struct thread *owner, const struct thread_record *record) {
  AUTO_FREE char *raw = strndup(record->lock, sizeof record->lock - 1);
  AUTO_FREE char *lock = raw ? text_from_bytes(raw) : NULL;
  Pb__Thread message = PB__THREAD__INIT, *messages = &message;
  WIRE_SET(message, tid, thread->tid);
  WIRE_SET(message, tgid, thread->process->pid);
  if (owner) WIRE_SET(message, lock_owner, owner->tid);
  if (owner) message.lock = lock;
  WIRE_SET(message, holds_interpreter_lock, record->holds_interpreter_lock);
  Pb__ProcessTree tree = PB__PROCESS_TREE__INIT;
  tree.threads = &messages;
  tree.n_threads = 1;
  Pb__TracePacket packet = trace_packet_now();
  packet.process_tree = &tree;
  interned_output_write_message(&inspections->intake->instance->output, &packet);
}

// A process's first thread keeps the name of its program.
static void take_threads(struct inspections *inspections, struct process *process,
                         const struct thread_record *records, size_t count) {
  struct hash_map threads = {0};
  list_threads(inspections, process, &threads);
  for (const struct thread_record *record = records; record < records + count; record++) {
    struct thread *thread = hash_map_get(&threads, record->tid);
    const struct thread *owner = hash_map_get(&threads, record->owner);
    if (!thread) continue;
    if (owner || record->holds_interpreter_lock) add_lock(inspections, thread, owner, record);
    if (thread->tid == process->pid || thread->full_name || !*record->name) continue;
    thread->full_name = strndup(record->name, sizeof record->name - 1);
    if (thread->full_name && strcmp(thread->full_name, thread->name) != 0)
      intake_correct_name(inspections->intake, thread);
  }
  hash_map_deinit(&threads);
}

// The pause is random, so that the looks keep no step with the program.
void inspections_take_result(struct inspections *inspections, const struct entry *entry,
                             struct inspection_result result, const struct thread_record *threads) {
  struct inspected *inspected = hash_map_get(&inspections->processes, entry->pid);
  struct process *process = inspected && inspected->user.serial == entry->words[1]
                                ? process_of(inspections, &inspected->user)
                                : NULL;
  if (!process) return;
  bool is_of_tasks = entry->words[0];
  uint64_t least_ms = !is_of_tasks   ? PAUSE_FOR_NAMES_MS
                      : result.count ? LEAST_PAUSE_MS
                                     : PAUSE_WITHOUT_TASKS_MS;
  uint64_t cost_ms = result.cost_ns * inspections->processes.count *
                     (is_of_tasks ? PAUSES_PER_TASK_LOOK : PAUSES_PER_NAME_LOOK) / NS_PER_MS;
  // A first look has also searched for where the runtime keeps things.
  if (result.hint != inspected->looks[is_of_tasks].hint) cost_ms = MIN(cost_ms, PAUSE_FOR_NAMES_MS);
  uint64_t pause_ms = MAX(least_ms, MIN(cost_ms, UINT32_MAX));
  pause_ms = pause_ms / 2 + arc4random_uniform(pause_ms);
  inspected->looks[is_of_tasks] = (struct look){
      result.hint,
      inspections->is_one_look ? UINT64_MAX : now_of(inspections) + pause_ms * NS_PER_MS};
  if (is_of_tasks) tick_soon(inspections, pause_ms);
  if (threads) take_threads(inspections, process, threads, result.count);
}

void inspections_end(struct inspections *inspections) {
  struct inspected *inspected;
  inspections->has_ended = true;
  if (inspections->timer) uv_timer_stop(inspections->timer);
  HASH_MAP_EACH (inspected, &inspections->processes) {
    struct process *process = process_of(inspections, &inspected->user);
    if (process && !inspections->is_one_look && lists_tasks(inspections, inspected))
      look_at_tasks(inspections, inspected, process);
  }
}

void inspections_deinit(struct inspections *inspections) {
  handle_close(inspections->timer);
  hash_map_free_all(&inspections->processes);
}
