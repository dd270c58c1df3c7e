#include "src/profiling/attach/attach_steps.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/profiling/attach/fitness.h"
#include "src/profiling/attach/held_threads.h"
#include "src/profiling/attach/rebinding.h"
#include "src/profiling/attach/stored_pointers.h"
#include "src/profiling/attach/thread_choice.h"
#include "src/profiling/capture/ptrace/trace_access.h"
#include "src/profiling/memory/protocol.h"
#include "src/profiling/process/proc.h"

enum { PATIENCE_S = 10, MAX_REBINDINGS = 4, SETTLING_US = 2000 };
#define STOP_PATIENCE_NS (5 * NS_PER_MS)
#define CONTROL_NAME "/memfd:" HEAP_FILE_NAME

struct job {
  const struct library_image *image;
  struct process_view process;
  struct error *error;
  int lifeline;
  uint64_t base;  // Of the library.
  struct heap_attachment attachment;
  struct heap_control old_control;  // All zeros if it has none.
  uint64_t control_address;
  int control_file;
};

#define PLACE_OF(job, field) \
  ((job)->base + (job)->image->attachment + offsetof(struct heap_attachment, field))

static bool is_given_up(const struct job *job) {
  return poll(&(struct pollfd){job->lifeline, .events = POLLIN}, 1, 0);
}

static bool fail_for_call(struct job *job, int64_t failure) {
  if (failure == -ESRCH) return false;
  return error_set(job->error, "it cannot take our library (%s); %s", strerror((int)-failure),
                   failure == -EMFILE ? "raise its ulimit -n"
                   : failure == -ENOMEM
                       ? "raise its ulimit -v"
                       : "let it make and run memory files, or start it under `tperf heap`");
}

// A fork has the library, but not its parent's page.
static bool find_control(struct job *job) {
  const struct mapped_area *area = process_view_area_at(&job->process, job->attachment.control);
  if (!area || !strstr(area->path, CONTROL_NAME) ||
      !process_view_read(&job->process, area->start, &job->old_control, sizeof job->old_control))
    return true;
  job->control_address = area->start;
  return !job->old_control.generation || !heap_control_has_daemon(&job->old_control) ||
         error_set(job->error, "another `tperf heap` is profiling it; stop that one first");
}

static bool has_loaded_library(const struct job *job) {
  VECTOR_EACH (area, &job->process.areas) {
    if (area->is_code || area->offset || !strstr(area->path, HEAP_LIBRARY_NAME)) continue;
    return true;  // The loader has mapped its header too.
  }
  return false;
}

// Threads remember the last generation, so the numbers go on.
static bool fill_control(const struct job *job, int file) {
  struct heap_control control = {.last_generation = job->old_control.last_generation,
                                 .version = HEAP_PROTOCOL_VERSION};
  control.last_generation = control.last_generation ?: arc4random();
  return !ftruncate(file, HEAP_RING_OFFSET) && file_write_all(file, &control, sizeof control) &&
         !fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL);
}

// A new page replaces the old in one step, since other threads may be reading that.
static int64_t map_control(struct job *job, struct borrowed_thread *thread) {
  int theirs;
  job->control_file = library_image_make_file(thread, HEAP_FILE_NAME, &theirs);
  int64_t address = job->control_file < 0                  ? job->control_file
                    : fill_control(job, job->control_file) ? 0
                                                           : -errno;
  if (!address) {
    address = borrowed_thread_call(
        thread,
        (struct system_call){
            SYS_mmap,
            .arguments = {job->control_address, sizeof(struct heap_control), PROT_READ | PROT_WRITE,
                          MAP_SHARED | (job->control_address ? MAP_FIXED : 0), theirs}});
  }
  if (address > 0)
    borrowed_thread_call(
        thread,
        (struct system_call){SYS_madvise,
                             .arguments = {address, sizeof(struct heap_control), MADV_DONTFORK}});
  if (theirs >= 0)
    borrowed_thread_call(thread, (struct system_call){SYS_close, .arguments = {theirs}});
  return address;
}

// glibc registers an address in each thread's descriptor with the kernel, so the distance from the
// borrowed thread's tells the main thread's pointer.
static uint64_t find_main_thread_pointer(const struct borrowed_thread *thread) {
  uint64_t ours = 0, main = 0;
  size_t bytes;
  if (syscall(SYS_get_robust_list, thread->tid, &ours, &bytes) ||
      syscall(SYS_get_robust_list, thread->process->pid, &main, &bytes) || !ours || !main)
    return 0;
  return thread->original.thread_pointer - ours + main;
}

static bool link_library(struct job *job, struct borrowed_thread *thread) {
  struct heap_attachment *attachment = &job->attachment;
  int64_t base = job->base ? (int64_t)job->base : library_image_map(job->image, thread);
  int64_t control = base < 0 ? base : map_control(job, thread);
  if (control < 0) return fail_for_call(job, control);
  uint64_t place = (job->base = base) + job->image->attachment;
  attachment->build = job->image->build;
  attachment->loader = job->process.loader;
  attachment->control = control;
  attachment->main_thread_pointer = find_main_thread_pointer(thread);
  process_view_write(&job->process, place, attachment, offsetof(struct heap_attachment, state));
  borrowed_thread_run(thread, base + job->image->entry);
  if (thread->is_lost || !process_view_read(&job->process, place, attachment, sizeof *attachment))
    return false;
  attachment->hook_count = MIN(attachment->hook_count, HEAP_MAX_HOOKS);
  if (thread->has_faulted)
    return error_set(job->error, "we cannot read its loaded files; start it under `tperf heap`");
  if (attachment->state == HEAP_LINK_FINDS_SANITIZER)
    return error_set(job->error,
                     "it has its own allocator, a sanitizer's; build it without -fsanitize");
  return attachment->state == HEAP_LINKED ||
         error_set(job->error, "its glibc is older than 2.28; run it on a newer one");
}

// If a place has been unmapped meanwhile, the thread gives up, and the next run goes on after it.
// After a few such runs the thread is let go, and the job keeps the places that are left.
static bool replace_stored_pointers(struct job *job, struct borrowed_thread *thread) {
  enum { MAX_FAULTS = 4 };
  struct heap_stored_pointers *stored = &job->attachment.stored;
  uint64_t place = PLACE_OF(job, stored);
  process_view_write(&job->process, place, stored, sizeof *stored);
  for (int i = 0; i <= MAX_FAULTS && !thread->is_lost && stored->count; i++) {
    thread->has_faulted = false;
    borrowed_thread_run(thread, job->base + job->image->entry);
    stored->count = MIN(stored->count, process_view_word(&job->process, place));
  }
  return process_view_write(&job->process, place, &(uint64_t){0}, sizeof stored->count);
}

typedef bool thread_work(struct job *job, struct borrowed_thread *thread);
enum outcome { GOES_ON, HAS_FAILED, IS_DONE };

static enum outcome try_thread(struct job *job, const struct thread_look *look, thread_work *work) {
  struct held_threads held = {.memory = job->process.memory};
  struct borrowed_thread thread = {&job->process, look->tid, .was_blocked = look->is_patient};
  if (!held_threads_ask(&held, look->tid))
    return errno == ESRCH || trace_access_explain(job->process.pid, job->error) ? GOES_ON
                                                                                : HAS_FAILED;
  held_threads_await(&held, NS_PER_S);
  enum outcome outcome = GOES_ON;
  // After an exec, our view is of a program that has gone.
  if (held.list.items->is_usable && process_view_word(&job->process, job->process.loader)) {
    if (!fitness_check_filters(job->process.pid, look->tid, &job->attachment, job->error)) {
      outcome = HAS_FAILED;
    } else if (borrowed_thread_take(&thread)) {
      outcome = work(job, &thread) ? IS_DONE : HAS_FAILED;
      if (borrowed_thread_give_back(&thread)) held_threads_ask_again(held.list.items);
    }
  }
  held_threads_release(&held);
  return outcome;
}

// A thread that sleeps is the least disturbed, and one of the others is tried in case it does not
// suit.
static bool borrow_any_thread(struct job *job, thread_work *work) {
  AUTO_VECTOR thread_looks looks = {0};
  uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_S * NS_PER_S;
  for (size_t turn = 0; clock_ns(CLOCK_MONOTONIC) < end_ns; turn++) {
    if (is_given_up(job) || !thread_choice_look(job->process.pid, &looks) ||
        !process_view_word(&job->process, job->process.loader) ||
        !process_view_read_areas(&job->process))
      return false;
    for (int takes_restless = 0; takes_restless <= 1; takes_restless++) {
      const struct thread_look *chosen = NULL;
      for (size_t i = 0; i < looks.count && !chosen; i++) {
        const struct thread_look *look = &looks.items[(i + turn) % looks.count];
        if (takes_restless ? look->is_restless : look->is_patient) chosen = look;
      }
      enum outcome outcome = chosen ? try_thread(job, chosen, work) : GOES_ON;
      if (outcome != GOES_ON) return outcome == IS_DONE;
    }
  }
  return error_set(
      job->error,
      "for %d s no thread came to a safe point: each was stopped, on a coroutine's stack, or in a "
      "wait whose "
      "time-out we would restart; give it some work and try again, or start it under `tperf heap`",
      PATIENCE_S);
}

// The loader may have been about to store an old address, so we look again.
static bool rebind(struct job *job) {
  AUTO_VECTOR word_changes changes = {0};
  AUTO_VECTOR thread_looks looks = {0};
  for (int pass = 0; pass < MAX_REBINDINGS; pass++) {
    if (!rebinding_plan(&job->process, &job->attachment, &changes))
      return error_out_of_memory(job->error);
    if (!changes.count) break;
    if (!thread_choice_look(job->process.pid, &looks)) return false;
    struct held_threads held = {.memory = job->process.memory};
    VECTOR_EACH (look, &looks)
      if (look->is_restless) held_threads_ask(&held, look->tid);
    held_threads_await(&held, STOP_PATIENCE_NS);
    bool is_written = rebinding_apply(&job->process, &changes);
    held_threads_release(&held);
    if (!is_written)
      return error_set(
          job->error,
          "the kernel lets us not write to its read-only memory; start it under `tperf heap`");
    usleep(SETTLING_US);
  }
  return true;
}

// A loop may keep a function's address in a register for good. Each thread that may be stopped
// takes its turn.
static void rebind_registers(struct job *job) {
  AUTO_VECTOR thread_looks looks = {0};
  thread_choice_look(job->process.pid, &looks);
  VECTOR_EACH (look, &looks) {
    struct held_threads held = {.memory = job->process.memory};
    if (!(look->is_restless || look->is_patient) || !held_threads_ask(&held, look->tid)) continue;
    held_threads_await(&held, NS_PER_S);
    if (held.list.items->is_usable && process_view_word(&job->process, job->process.loader))
      rebinding_apply_to_registers(look->tid, &job->attachment);
    held_threads_release(&held);
  }
}

// The program can no longer load an original's address, so what it has stored is all there is. That
// may move between registers and memory meanwhile.
static bool rebind_stored_pointers(struct job *job) {
  AUTO_VECTOR word_addresses places = {0};
  if (job->attachment.has_replaced_stored) return true;
  rebind_registers(job);
  if (!process_view_read_areas(&job->process)) return false;
  if (!stored_pointers_find(&job->process, job->image, job->base, &job->attachment, job->lifeline,
                            &places))
    return !is_given_up(job) && error_out_of_memory(job->error);
  struct heap_stored_pointers *stored = &job->attachment.stored;
  for (stored->count = 0; places.count || stored->count;) {
    while (places.count && stored->count < HEAP_MAX_STORED) {
      uint64_t place = places.items[--places.count];
      if (process_view_word(&job->process, place)) stored->places[stored->count++] = place;
    }
    if (stored->count && !borrow_any_thread(job, replace_stored_pointers)) return false;
  }
  rebind_registers(job);
  return process_view_write(&job->process, PLACE_OF(job, has_replaced_stored), &(bool){true},
                            sizeof(bool));
}

static bool prepare(struct job *job, pid_t pid) {
  if (!process_view_open(&job->process, pid))
    return errno != ESRCH && errno != ENOENT && trace_access_explain(pid, job->error);
  if (proc_unguarded_status(pid, "\nTracerPid:")) return trace_access_explain(pid, job->error);
  if (!fitness_check(&job->process, job->error)) return false;
  if (has_loaded_library(job))
    return error_set(job->error,
                     "it was started with our library; profile it through heapprofd, or as a "
                     "command of `tperf heap`");
  job->base = library_image_find(job->image, &job->process);
  if (job->base)
    process_view_read(&job->process, job->base + job->image->attachment, &job->attachment,
                      sizeof job->attachment);
  return find_control(job);
}

int attach_steps_take(const struct library_image *image, pid_t pid, int lifeline,
                      struct error *error) {
  struct job job = {image, .error = error, lifeline, .control_file = -1};
  if (!prepare(&job, pid) || !borrow_any_thread(&job, link_library) || !rebind(&job) ||
      !rebind_stored_pointers(&job))
    close_at(&job.control_file);
  if (job.control_file >= 0)
    (void)!pwrite(job.control_file, &job.attachment.first_malloc,
                  sizeof job.attachment.first_malloc, offsetof(struct heap_control, first_malloc));
  process_view_deinit(&job.process);
  return MAX(job.control_file, -1);
}
