#include "src/report/threads/thread_dump.h"

#include <inttypes.h>

#include "src/base/text.h"

static const char *const state_names[] = {"running", "blocked", "stopped"};

struct dump {
  const struct profile *profile;
  const struct view *view;
  thread_waits *waits;
  FILE *out;
  struct hash_map samples;   // By tid: the key of the thread's sample, if it has one.
  view_locations locations;  // Those that next_frame has yet to give.
  size_t inline_depth;       // Of the frame that it gave last. Zero if that is not inlined.
  struct buffer scratch;
};

static uint32_t stack_of(const struct dump *dump, const struct thread_wait *thread) {
  const struct profile_key *sample = hash_map_get(&dump->samples, thread->tid);
  return sample ? sample->stack : 0;
}

// Starts a walk over the frames of a thread, the innermost first.
static void start_frames(struct dump *dump, const struct view *view,
                         const struct thread_wait *thread) {
  uint32_t stack = stack_of(dump, thread);
  if (!stack || !view_stack(view, dump->profile, stack, &dump->locations))
    dump->locations.count = 0;
  dump->inline_depth = 0;
}

static bool next_frame(struct dump *dump, struct named_frame *frame) {
  if (!dump->inline_depth) {
    if (!dump->locations.count) return false;
    dump->inline_depth =
        view_frame_count(dump->view, dump->profile, dump->locations.items[--dump->locations.count]);
  }
  *frame = view_frame_at(dump->profile, dump->locations.items[dump->locations.count],
                         --dump->inline_depth, &dump->scratch);
  return true;
}

// A counter on which a thread waits may happen to equal a thread's id. A stripped C library has no
// name for its joins, but a mutex with a live owner is sure enough without one.
static void check_wait(struct dump *dump, struct thread_wait *thread) {
  bool is_mutex = thread->awaits == AWAITS_MUTEX;
  if (!thread->awaits || (is_mutex && thread->owner)) return;
  start_frames(dump, &(struct view){.frames = FRAMES_ALL}, thread);
  for (struct named_frame frame; next_frame(dump, &frame);)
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

static void print_frame(const struct dump *dump, struct named_frame frame) {
  text_print(dump->out, "    ", frame.function, "");
  if (*frame.file) text_print(dump->out, "  at ", frame.file, "");
  if (*frame.file && frame.line) fprintf(dump->out, ":%u", frame.line);
  if (!*frame.file && !frame.is_unnamed && *frame.function != '[')
    text_print(dump->out, "  in ", frame.module, "");
  fputs(dump->inline_depth ? "  (inlined)\n" : "\n", dump->out);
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
  fputc('\n', dump->out);
}

static bool has_same_state(const struct thread_wait *one, const struct thread_wait *other) {
  return one->state == other->state && !strcmp(one->name, other->name) &&
         !strcmp(one->call ?: "", other->call ?: "") &&
         !strcmp(one->file ?: "", other->file ?: "") && one->awaits == other->awaits &&
         (!one->awaits || one->address == other->address);
}

// Threads that follow each other in the group share a line if they differ only in their ids.
static void print_group(struct dump *dump, const struct thread_wait *first, bool *is_printed) {
  const struct thread_wait *end = dump->waits->items + dump->waits->count, *last = NULL;
  fputc('\n', dump->out);
  for (const struct thread_wait *thread = first;; thread++) {
    bool is_over = thread == end || thread->pid != first->pid;
    if (!is_over && stack_of(dump, thread) != stack_of(dump, first)) continue;
    bool joins_line = !is_over && last && has_same_state(last, thread);
    if (last && !joins_line) {
      text_print(dump->out, " (", last->name, "): ");
      print_state(dump, last);
    }
    if (is_over) break;
    fprintf(dump->out, joins_line ? ", %d" : "  Thread %d", thread->tid);
    is_printed[thread - dump->waits->items] = true;
    last = thread;
  }
  if (!stack_of(dump, first))
    fputs("    [no stack: the thread is new, or did not stop in time]\n", dump->out);
  start_frames(dump, dump->view, first);
  for (struct named_frame frame; next_frame(dump, &frame);) print_frame(dump, frame);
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

static void print_json_frame(const struct dump *dump, struct named_frame frame) {
  text_print_json(dump->out, "{\"function\": ", frame.function);
  text_print_json(dump->out, ", \"module\": ", frame.module);
  if (*frame.file) text_print_json(dump->out, ", \"file\": ", frame.file);
  if (frame.line) fprintf(dump->out, ", \"line\": %u", frame.line);
  fprintf(dump->out, ", \"inlined\": %s}", dump->inline_depth ? "true" : "false");
}

static void print_json_thread(struct dump *dump, const struct thread_wait *thread) {
  fprintf(dump->out, "\n{\"pid\": %d, \"tid\": %d", thread->pid, thread->tid);
  text_print_json(dump->out, ", \"process\": ", program_of(dump, thread));
  text_print_json(dump->out, ", \"name\": ", thread->name);
  text_print_json(dump->out, ", \"state\": ", state_names[thread->state]);
  if (thread->call) text_print_json(dump->out, ", \"call\": ", thread->call);
  if (thread->file) text_print_json(dump->out, ", \"file\": ", thread->file);
  if (thread->awaits == AWAITS_MUTEX)
    fprintf(dump->out, ", \"mutex\": \"0x%" PRIx64 "\"", thread->address);
  if (thread->awaits)
    fprintf(dump->out, ", \"waits_for\": %d",
            thread->owner ? thread->owner->tid : thread->owner_id);
  fputs(", \"frames\": [", dump->out);
  start_frames(dump, dump->view, thread);
  for (struct named_frame frame; next_frame(dump, &frame);) {
    print_json_frame(dump, frame);
    if (dump->locations.count || dump->inline_depth) fputs(", ", dump->out);
  }
  fputs("]}", dump->out);
}

static void print_json(struct dump *dump) {
  const char *separator = "";
  fputs("{\"threads\": [", dump->out);
  VECTOR_EACH (thread, dump->waits) {
    if (thread != dump->waits->items) fputc(',', dump->out);
    print_json_thread(dump, thread);
  }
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
}

bool thread_dump_print(const struct profile *profile, const struct view *view, thread_waits *waits,
                       bool is_json, FILE *out) {
  struct dump dump = {profile, view, waits, .out = out};
  bool is_printed = true;
  VECTOR_EACH (total, &profile->totals)
    is_printed &= hash_map_put(&dump.samples, profile_task(profile, total->key.thread)->id,
                               (void *)&total->key);
  VECTOR_EACH (thread, waits) {
    const struct profile_key *sample = hash_map_get(&dump.samples, thread->tid);
    // The thread has changed its state since the sample.
    if (sample && sample->is_waiting == (thread->state == THREAD_RUNNING))
      thread_wait_reset(thread, sample->is_waiting ? THREAD_BLOCKED : THREAD_RUNNING);
    check_wait(&dump, thread);
  }
  if (is_printed && is_json) print_json(&dump);
  is_printed = is_printed && (is_json || print_for_people(&dump));
  hash_map_deinit(&dump.samples);
  VECTOR_FREE(&dump.locations);
  buffer_deinit(&dump.scratch);
  return is_printed;
}
