#include "src/report/threads/thread_dump.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/threads/frame_list.h"
#include "src/report/threads/task_dump.h"

static const char *const state_names[] = {"running", "blocked", "stopped"};

struct dump {
  const struct profile *profile;
  thread_waits *waits;
  FILE *out;
  struct hash_map samples;  // By tid: the key of the thread's sample, if it has one.
  struct view_walk walk;
  struct buffer scratch;
};

static uint32_t stack_of(const struct dump *dump, const struct thread_wait *thread) {
  const struct profile_key *sample = hash_map_get(&dump->samples, thread->tid);
  return sample ? sample->stack : 0;
}

// A counter on which a thread waits may happen to equal a thread's id. A stripped C library has no
// name for its joins, but a mutex with a live owner is sure enough without one.
static void check_wait(struct dump *dump, struct thread_wait *thread) {
  bool is_mutex = thread->awaits == AWAITS_MUTEX;
  if (!thread->awaits || (is_mutex && thread->owner)) return;
  AUTO_VIEW_WALK struct view_walk walk = {dump->profile,
                                          .view = &(struct view){.frames = FRAMES_ALL}};
  view_walk_start(&walk, stack_of(dump, thread));
  for (struct named_frame frame; view_walk_next(&walk, &frame);)
    if (strstr(frame.function, is_mutex ? "pthread_mutex_" : "pthread_") &&
        strstr(frame.function, is_mutex ? "lock" : "join"))
      return;
  thread->awaits = AWAITS_NOTHING;
  thread->owner = NULL;
}

static const char *program_of(struct dump *dump, const struct thread_wait *thread) {
  const struct profile_key *sample = hash_map_get(&dump->samples, thread->tid);
  return sample
             ? view_task_name(dump->profile, profile_task(dump->profile, sample->thread)->process,
                              &dump->scratch)
             : thread->name;
}

// Its runtime may know a longer one than the kernel does.
static const char *name_of(const struct dump *dump, const struct thread_wait *thread) {
  const struct profile_key *sample = hash_map_get(&dump->samples, thread->tid);
  uint32_t name = sample ? profile_task(dump->profile, sample->thread)->name : 0;
  return name ? profile_text(dump->profile, name) : thread->name;
}

static void print_state(const struct dump *dump, const struct thread_wait *thread) {
  fputs(state_names[thread->state], dump->out);
  if (thread->call) fprintf(dump->out, " in %s", thread->call);
  if (thread->file) text_print(dump->out, " on ", thread->file, "");
  pid_t owner = thread->owner ? thread->owner->tid : thread->owner_id;
  if (thread->awaits == AWAITS_END_OF_THREAD) fprintf(dump->out, ", until thread %d ends", owner);
  if (thread->awaits == AWAITS_MUTEX) {
    fprintf(dump->out, ", on the mutex at 0x%" PRIx64 ", which thread %d holds%s", thread->address,
            owner, thread->owner ? "" : "; that thread has ended, or is in another process");
  }
  if (thread->awaits == AWAITS_LOCK_OF_RUNTIME && thread->owner) {
    text_print(dump->out, ", for ", thread->lock, "");
    fprintf(dump->out, ", which thread %d", owner);
    text_print(dump->out, " (", name_of(dump, thread->owner), ") holds");
  }
  fputs(thread->holds_interpreter_lock ? ", and holds the interpreter lock\n" : "\n", dump->out);
}

static bool has_same_state(const struct dump *dump, const struct thread_wait *one,
                           const struct thread_wait *other) {
  return one->state == other->state && !strcmp(name_of(dump, one), name_of(dump, other)) &&
         one->tid != one->pid && one->owner == other->owner &&
         one->holds_interpreter_lock == other->holds_interpreter_lock &&
         !strcmp(one->call ?: "", other->call ?: "") &&
         !strcmp(one->file ?: "", other->file ?: "") && one->awaits == other->awaits &&
         (one->awaits != AWAITS_MUTEX || one->address == other->address);
}

// Threads that follow each other in the group share a line if they differ only in their ids.
static void print_group(struct dump *dump, const struct thread_wait *first, bool *is_printed) {
  const struct thread_wait *end = dump->waits->items + dump->waits->count, *last = NULL;
  fputc('\n', dump->out);
  for (const struct thread_wait *thread = first;; thread++) {
    bool is_over = thread == end || thread->pid != first->pid;
    if (!is_over && stack_of(dump, thread) != stack_of(dump, first)) continue;
    bool joins_line = !is_over && last && has_same_state(dump, last, thread);
    if (last && !joins_line) {
      text_print(dump->out, " (", name_of(dump, last),
                 last->tid == last->pid ? ", main): " : "): ");
      print_state(dump, last);
    }
    if (is_over) break;
    fprintf(dump->out, joins_line ? ", %d" : "  Thread %d", thread->tid);
    is_printed[thread - dump->waits->items] = true;
    last = thread;
  }
  if (!stack_of(dump, first))
    fputs("    [no stack: the thread is new, or did not stop in time]\n", dump->out);
  frame_list_print(&dump->walk, stack_of(dump, first), dump->out);
}

static bool print_for_people(struct dump *dump) {
  AUTO_FREE bool *is_printed = calloc(dump->waits->count + 1, sizeof *is_printed);
  if (!is_printed) return false;
  VECTOR_EACH (thread, dump->waits) {
    if (thread == dump->waits->items || thread->pid != thread[-1].pid) {
      fprintf(dump->out, "%sProcess %d", thread == dump->waits->items ? "" : "\n", thread->pid);
      text_print(dump->out, " (", program_of(dump, thread), ")\n");
    }
    if (!is_printed[thread - dump->waits->items]) print_group(dump, thread, is_printed);
    bool is_last =
        thread == dump->waits->items + dump->waits->count - 1 || thread[1].pid != thread->pid;
    if (is_last && !task_dump_print(&dump->walk, thread->pid, dump->out)) return false;
  }
  VECTOR_EACH (thread, dump->waits) {
    if (!thread_waits_starts_deadlock(dump->waits, thread)) continue;
    fprintf(dump->out, "\nDeadlock: thread %d", thread->tid);
    for (const struct thread_wait *next = thread->owner; next && next != thread; next = next->owner)
      fprintf(dump->out, " waits for thread %d, which", next->tid);
    fprintf(dump->out, " waits for %s.\n", thread->owner == thread ? "itself" : "the first");
  }
  return true;
}

static void print_json_thread(struct dump *dump, const struct thread_wait *thread) {
  const struct profile_key *sample = hash_map_get(&dump->samples, thread->tid);
  fprintf(dump->out, "\n{\"pid\": %d, \"tid\": %d", thread->pid, thread->tid);
  text_print_json(dump->out, ", \"process\": ", program_of(dump, thread));
  text_print_json(dump->out, ", \"name\": ", name_of(dump, thread));
  text_print_json(dump->out, ", \"state\": ", state_names[thread->state]);
  if (thread->call) text_print_json(dump->out, ", \"call\": ", thread->call);
  if (thread->file) text_print_json(dump->out, ", \"file\": ", thread->file);
  if (thread->awaits == AWAITS_MUTEX)
    fprintf(dump->out, ", \"mutex\": \"0x%" PRIx64 "\"", thread->address);
  if (thread->awaits)
    fprintf(dump->out, ", \"waits_for\": %d",
            thread->owner ? thread->owner->tid : thread->owner_id);
  if (thread->awaits == AWAITS_LOCK_OF_RUNTIME)
    text_print_json(dump->out, ", \"lock\": ", thread->lock);
  if (thread->holds_interpreter_lock) fputs(", \"holds_interpreter_lock\": true", dump->out);
  if (sample) text_print_json(dump->out, ", \"reason\": ", wait_reason_names[sample->reason]);
  frame_list_print_json(&dump->walk, stack_of(dump, thread), dump->out);
}

static bool print_json(struct dump *dump) {
  const char *separator = "";
  fputs("{\"threads\": [", dump->out);
  VECTOR_EACH (thread, dump->waits) {
    if (thread != dump->waits->items) fputc(',', dump->out);
    print_json_thread(dump, thread);
  }
  fputs("],\n\"tasks\": [", dump->out);
  if (!task_dump_print_json(&dump->walk, dump->out)) return false;
  fputs("],\n\"deadlocks\": [", dump->out);
  VECTOR_EACH (thread, dump->waits) {
    if (!thread_waits_starts_deadlock(dump->waits, thread)) continue;
    fprintf(dump->out, "%s[%d", separator, thread->tid);
    for (const struct thread_wait *next = thread->owner; next && next != thread; next = next->owner)
      fprintf(dump->out, ", %d", next->tid);
    fputc(']', dump->out);
    separator = ", ";
  }
  fputs("]}\n", dump->out);
  return true;
}

static struct thread_wait *find_thread(const struct dump *dump, pid_t tid) {
  VECTOR_EACH (thread, dump->waits)
    if (thread->tid == tid) return thread;
  return NULL;
}

static void await_lock(struct thread_wait *thread, const struct thread_wait *owner,
                       const char *lock) {
  if (!thread || !owner || thread == owner || thread->state == THREAD_RUNNING) return;
  thread->awaits = AWAITS_LOCK_OF_RUNTIME;
  thread->owner = owner;
  thread->lock = lock;
}

static void take_lock(struct dump *dump, const struct profile_lock *lock) {
  struct thread_wait *subject = find_thread(dump, lock->tid);
  await_lock(subject, find_thread(dump, lock->owner_tid), profile_text(dump->profile, lock->name));
  if (!subject || !lock->holds_interpreter_lock) return;
  subject->holds_interpreter_lock = true;
  VECTOR_EACH (thread, dump->waits) {
    const struct profile_key *sample = hash_map_get(&dump->samples, thread->tid);
    if (thread->pid == subject->pid && sample && sample->reason == REASON_INTERPRETER_LOCK)
      await_lock(thread, subject, "the interpreter lock");
  }
}

bool thread_dump_print(const struct profile *profile, const struct view *view, thread_waits *waits,
                       bool is_json, FILE *out) {
  struct dump dump = {profile, waits, out, .walk = {profile, .view = view}};
  bool is_printed = true;
  VECTOR_EACH (total, &profile->totals) {
    is_printed &= total->key.is_task ||
                  hash_map_put(&dump.samples, profile_task(profile, total->key.thread)->id,
                               (void *)&total->key);
  }
  VECTOR_EACH (thread, waits) {
    const struct profile_key *sample = hash_map_get(&dump.samples, thread->tid);
    bool was_blocked = sample && sample->reason > REASON_RUN_QUEUE;
    // The thread has changed its state since the sample.
    if (sample && was_blocked == (thread->state == THREAD_RUNNING))
      thread_wait_reset(thread, was_blocked ? THREAD_BLOCKED : THREAD_RUNNING);
    check_wait(&dump, thread);
  }
  VECTOR_EACH (lock, &profile->locks) take_lock(&dump, lock);
  is_printed = is_printed && (is_json ? print_json(&dump) : print_for_people(&dump));
  hash_map_deinit(&dump.samples);
  view_walk_deinit(&dump.walk);
  buffer_deinit(&dump.scratch);
  return is_printed;
}
