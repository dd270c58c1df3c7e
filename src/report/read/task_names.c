#include "src/report/read/task_names.h"

#include "protos/trace.pb-c.h"
#include "src/report/model/label_sets.h"
#include "src/tracing/wire_reader.h"

struct lookup {
  struct task_names *names;
  struct profile *profile;
  uint32_t sequence;
};

void task_names_deinit(struct task_names *names) {
  hash_map_deinit(&names->processes);
  hash_map_deinit(&names->threads);
  hash_map_deinit(&names->earlier_threads);
}

static uint64_t key_of(uint32_t sequence, int32_t id) {
  return (uint64_t)sequence << 32 | (uint32_t)id;
}

static uint32_t present_task(const struct hash_map *present, uint32_t sequence, int32_t id) {
  return hash_map_get_id(present, key_of(sequence, id)) ?: hash_map_get_id(present, key_of(0, id));
}

static uint32_t make_present(const struct lookup *lookup, struct hash_map *present, int32_t id,
                             uint32_t task) {
  lookup->profile->is_out_of_memory |=
      task && !(hash_map_put_id(present, key_of(lookup->sequence, id), task) &&
                hash_map_put_id(present, key_of(0, id), task));
  return task;
}

// A name may come after the samples.
static bool may_take_name(const struct profile_task *task, uint32_t name) {
  return !name || !task->name || task->name == name;
}

static uint32_t add_label(struct profile *profile, uint32_t set, const char *key,
                          const char *value) {
  if (!value) return set;
  uint32_t key_id = profile_add_name(profile, key);
  return label_set_with(profile, set, (struct label){key_id, profile_add_name(profile, value)});
}

static void read_process(const struct lookup *lookup, const Pb__Process *message) {
  struct profile *profile = lookup->profile;
  struct hash_map *present = &lookup->names->processes;
  AUTO_BUFFER struct buffer arguments = {0};
  for (size_t i = 1; i < message->n_cmdline; i++)
    buffer_append_format(&arguments, i > 1 ? " %s" : "%s", message->cmdline[i]);
  struct profile_task task = {
      message->pid, profile_add_name(profile, message->cmdline[0]),
      .command = profile_add_text(profile, cursor_over(arguments.data, arguments.size))};
  task.labels = add_label(profile, lookup->names->labels, CONTAINER_LABEL, message->container);
  task.labels = add_label(profile, task.labels, UNIT_LABEL, message->unit);
  uint32_t id = present_task(present, lookup->sequence, task.id);
  const struct profile_task *old = id ? profile_task(profile, id) : NULL;
  // Another name or other arguments mean that it ran another program.
  bool is_same = old && (message->corrects_title || !old->name ||
                         (may_take_name(old, task.name) && old->labels == task.labels &&
                          (!old->command || old->command == task.command)));
  if (is_same) {
    task.name = task.name ?: old->name;
    task.tasks = old->tasks;
    *profile_task(profile, id) = task;
  }
  make_present(lookup, present, task.id, is_same ? id : profile_add_task(profile, task));
}

static uint32_t find_process(const struct lookup *lookup, int32_t pid) {
  struct hash_map *present = &lookup->names->processes;
  return present_task(present, lookup->sequence, pid)
             ?: make_present(
                    &(struct lookup){.profile = lookup->profile}, present, pid,
                    profile_add_task(lookup->profile,
                                     (struct profile_task){pid, .labels = lookup->names->labels}));
}

// The threads of a pool may take the name of each job.
static uint32_t add_thread(const struct lookup *lookup, struct profile_task task) {
  struct hash_map *earlier = &lookup->names->earlier_threads;
  uint64_t key = hash_bytes(&task, sizeof task);
  uint32_t id = hash_map_get_id(earlier, key);
  if (id && !memcmp(profile_task(lookup->profile, id), &task, sizeof task)) return id;
  id = profile_add_task(lookup->profile, task);
  lookup->profile->is_out_of_memory |= id && !hash_map_put_id(earlier, key, id);
  return id;
}

static uint32_t find_thread(const struct lookup *lookup, int32_t pid, int32_t tid, uint32_t name) {
  struct hash_map *present = &lookup->names->threads;
  uint32_t process = find_process(lookup, pid), id = present_task(present, lookup->sequence, tid);
  if (!process) return 0;
  struct profile_task *thread = id ? profile_task(lookup->profile, id) : NULL;
  if (!thread || thread->process != process || !may_take_name(thread, name)) {
    // A process that takes a new title keeps its threads.
    if (thread && !name && profile_task(lookup->profile, thread->process)->id == pid)
      name = thread->name;
    id = add_thread(lookup, (struct profile_task){tid, name, .process = process});
  } else if (name) {
    thread->name = name;
  } else {
    return id;
  }
  return make_present(name ? lookup : &(struct lookup){.profile = lookup->profile}, present, tid,
                      id);
}

static void read_thread(const struct lookup *lookup, const Pb__Thread *message) {
  struct profile *profile = lookup->profile;
  uint32_t name = profile_add_name(profile, message->name);
  uint32_t id = find_thread(lookup, message->tgid, message->tid, message->corrects_name ? 0 : name);
  if (id && name && message->corrects_name) profile_task(profile, id)->name = name;
  struct profile_lock lock = {message->tid, message->lock_owner,
                              profile_add_name(profile, message->lock),
                              message->holds_interpreter_lock};
  if (lock.owner_tid || lock.holds_interpreter_lock)
    profile->is_out_of_memory |= !VECTOR_PUSH(&profile->locks, lock);
}

void task_names_read(struct task_names *names, struct profile *profile, uint32_t sequence,
                     struct cursor bytes) {
  const struct lookup lookup = {names, profile, sequence};
  AUTO_MESSAGE Pb__ProcessTree *tree = pb__process_tree__unpack(NULL, bytes.left, bytes.at);
  for (size_t i = 0; tree && i < tree->n_processes; i++)
    if (tree->processes[i]->n_cmdline) read_process(&lookup, tree->processes[i]);
  for (size_t i = 0; tree && i < tree->n_threads; i++) read_thread(&lookup, tree->threads[i]);
}

uint32_t task_names_find(struct task_names *names, struct profile *profile, uint32_t sequence,
                         int32_t pid, int32_t tid) {
  return find_thread(&(struct lookup){names, profile, sequence}, pid, tid, 0);
}

int32_t task_names_pid_of(const struct task_names *names, const struct profile *profile,
                          int32_t tid) {
  uint32_t thread = present_task(&names->threads, 0, tid);
  return thread ? profile_task(profile, profile_task(profile, thread)->process)->id : tid;
}

uint32_t task_names_find_tasks(struct task_names *names, struct profile *profile, uint32_t sequence,
                               int32_t pid) {
  uint32_t process = find_process(&(struct lookup){names, profile, sequence}, pid);
  if (!process) return 0;
  uint32_t id =
      profile_task(profile, process)->tasks
          ?: profile_add_task(profile, (struct profile_task){
                                           .name = profile_add_name(profile, "[tasks]"), process});
  return profile_task(profile, process)->tasks = id;
}
