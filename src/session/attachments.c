#include "src/session/attachments.h"

#include "src/base/clock.h"
#include "src/base/handle.h"
#include "src/profiling/capture/ptrace/trace_access.h"

// A younger process is likely to run another program, or to end.
#define LEAST_AGE_NS (100 * NS_PER_MS)
enum { TICK_MS = 100, TICKS_PER_CHECK = 10, MOST_TRIES = 4 };

struct later_attachment {
  uv_thread_t thread;
  const struct library_image *image;
  pid_t pid;
  int file;
  struct error error;
  _Atomic bool is_cancelled, is_done;
};

bool attachments_prepare(struct attachments *attachments, struct error *error) {
  if (!library_image_open(&attachments->image, error)) return false;
  VECTOR_EACH (pid, &attachments->pids) {
    struct error cause = {0};
    if (kill(*pid, 0) && errno == ESRCH)
      return error_set(error, "there is no process %d; give the id of one that runs", *pid);
    _Atomic bool is_cancelled = false;
    int file = -1;
    // A failure with no cause may be due to an exec, and the new program is the one to profile.
    for (int i = 0; i < MOST_TRIES && file < 0 && !*cause.message; i++)
      file = attach_to_process(&attachments->image, *pid, &is_cancelled, &cause);
    if (file < 0)
      return trace_access_check(*pid, error) &&
             error_set(error, "cannot profile the heap of process %d: %.400s", *pid,
                       *cause.message ? cause.message
                                      : "it has ended, or has run another program; try again");
    if (!VECTOR_PUSH(&attachments->files, file)) return close(file), error_out_of_memory(error);
  }
  return true;
}

// An exec gives a process another name, or its stack another place.
static uint32_t identify(const struct proc_stat *stat) {
  return hash_mix(stat->start_ns ^ stat->first_stack_pointer << 1 ^ stat->is_fork) | 1;
}

static void attach_later(void *untyped) {
  struct later_attachment *later = untyped;
  later->file = attach_to_process(later->image, later->pid, &later->is_cancelled, &later->error);
  later->is_done = true;
}

static void finish_later(struct attachments *attachments) {
  struct later_attachment *later = attachments->running;
  uv_thread_join(&later->thread);
  attachments->running = NULL;
  if (later->is_cancelled) {
    close_at(&later->file);
  } else if (later->file >= 0 || *later->error.message) {
    heap_registry_add_attached(attachments->registry, later->pid, later->file,
                               later->file < 0 ? later->error.message : NULL);
  }
  free(later);
}

// Returns whether there is more to do for the process.
static bool begin_if_new(struct attachments *attachments, pid_t pid) {
  struct proc_stat stat;
  if (!proc_read_stat(&(struct proc){0}, pid, pid, &stat) || stat.is_zombie ||
      hash_map_get_id(&attachments->tried, pid) == identify(&stat))
    return false;
  if (attachments->running || stat.age_ns < LEAST_AGE_NS || !stat.has_program) return true;
  struct later_attachment *later = malloc(sizeof *later);
  if (later) *later = (struct later_attachment){.image = &attachments->image, pid};
  if (!later || !hash_map_put_id(&attachments->tried, pid, identify(&stat)) ||
      uv_thread_create(&later->thread, attach_later, later))
    return free(later), false;
  attachments->running = later;
  return true;
}

// The whole family is listed only if a task has started, or now and then for an exec.
static void on_tick(uv_timer_t *timer) {
  enum { HASTY_TICK_MS = 5 };
  struct attachments *attachments = timer->data;
  pid_t last_pid = family_read_last_pid();
  bool has_more = attachments->running && !attachments->running->is_done;
  if (attachments->running && !has_more) finish_later(attachments);
  if (!has_more &&
      (last_pid != attachments->last_pid || ++attachments->ticks % TICKS_PER_CHECK == 0)) {
    AUTO_VECTOR pid_vector family = {0};
    if (pid_vector_append(&family, pid_list_of(&attachments->pids)) &&
        !attachments->leaves_out_descendants)
      family_add_descendants(&(struct proc){0}, pid_list_of(&attachments->pids), &family);
    VECTOR_EACH (pid, &family) has_more |= begin_if_new(attachments, *pid);
    attachments->last_pid = has_more ? 0 : last_pid;
  }
  uv_timer_start(timer, on_tick, attachments->running ? HASTY_TICK_MS : TICK_MS, 0);
}

bool attachments_start(struct attachments *attachments, struct heap_registry *registry,
                       struct error *error) {
  attachments->registry = registry;
  for (size_t i = 0; i < attachments->files.count; i++) {
    pid_t pid = attachments->pids.items[i];
    struct proc_stat stat;
    if (proc_read_stat(&(struct proc){0}, pid, pid, &stat))
      hash_map_put_id(&attachments->tried, pid, identify(&stat));
    heap_registry_add_attached(registry, pid, take_fd(&attachments->files.items[i]), NULL);
  }
  if (!(attachments->timer = handle_new_timer(registry->loop, attachments)))
    return error_out_of_memory(error);
  uv_timer_start(attachments->timer, on_tick, 0, 0);
  return true;
}

void attachments_end(struct attachments *attachments) {
  if (attachments->timer) uv_timer_stop(attachments->timer);
  if (attachments->running) attachments->running->is_cancelled = true;
}

void attachments_deinit(struct attachments *attachments) {
  attachments_end(attachments);
  if (attachments->running) finish_later(attachments);
  handle_close(attachments->timer);
  VECTOR_EACH (file, &attachments->files) close_at(file);
  VECTOR_FREE(&attachments->files);
  VECTOR_FREE(&attachments->pids);
  hash_map_deinit(&attachments->tried);
  library_image_deinit(&attachments->image);
}
