#include "src/profiling/memory/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { TICK_US = 100 * 1000, THREAD_STACK_BYTES = 256 * 1024 };

// The kernel marks the word if this thread ends with its id there. The list stays in our own
// memory.
static void show_life(struct channel *channel) {
  struct robust_list_head *head = &channel->life;
  _Atomic uint32_t *word = &channel->reader.control->daemon_thread;
  channel->life_entry.next = &head->list;
  *head = (struct robust_list_head){{&channel->life_entry},
                                    .futex_offset = (char *)word - (char *)&channel->life_entry};
  syscall(SYS_set_robust_list, head, sizeof *head);
  *word = gettid();
  uv_sem_post(&channel->has_shown_life);
}

static void forward_wakeups(void *argument) {
  struct channel *channel = argument;
  show_life(channel);
  _Atomic uint32_t *wakeups = &channel->reader.control->wakeups;
  prctl(PR_SET_NAME, "heap wake-ups");
  for (uint32_t seen = *wakeups; !channel->is_closing; seen = *wakeups) {
    channel->is_due = true;
    uv_async_send(channel->waker);
    if (!channel->is_closing) heap_futex_wait(wakeups, seen, TICK_US);
  }
}

int channel_activate(struct channel *channel, const struct heap_config *config) {
  size_t bytes = HEAP_RING_OFFSET + config->ring_bytes;
  if (!heap_file_may_grow_to(bytes)) return EFBIG;
  // The file keeps the size of its largest ring.
  if (ftruncate(channel->file, (off_t)bytes) && lseek(channel->file, 0, SEEK_END) < (off_t)bytes)
    return errno;
  struct heap_control *control =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, channel->file, 0);
  if (control == MAP_FAILED) return errno;
  madvise(control, bytes, MADV_DONTDUMP);
  channel->reader =
      (struct ring_reader){control, (uint8_t *)control + HEAP_RING_OFFSET, config->ring_bytes,
                           .generation = control->last_generation + 1 ?: 1};
  control->generation = 0;  // A daemon that was killed has left its own.
  uv_sem_init(&channel->has_shown_life, 0);
  uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, THREAD_STACK_BYTES};
  int failure = -uv_thread_create_ex(&channel->thread, &options, forward_wakeups, channel);
  if (failure) return failure;
  channel->has_thread = true;
  uv_sem_wait(&channel->has_shown_life);
  control->last_generation = channel->reader.generation;
  control->interval_bytes = config->interval_bytes;
  control->ring_bytes = config->ring_bytes;
  control->waits_for_room = config->waits_for_room;
  control->timeout_us = config->wait_timeout_us;
  control->wants_runtimes = !config->frames.hides_runtimes;
  control->most_thinning = config->thins_churn ? HEAP_MOST_THINNING : 0;
  control->tail = 0;
  control->generation = channel->reader.generation;
  return 0;
}

void channel_deactivate(struct channel *channel) {
  struct heap_control *control = channel->reader.control;
  uint32_t generation = channel->reader.generation;
  if (!control || !atomic_compare_exchange_strong(&control->generation, &generation, 0)) return;
  control->heartbeat++;
  heap_futex_wake(&control->heartbeat);
}

void channel_deinit(struct channel *channel) {
  struct heap_control *control = channel->reader.control;
  channel_deactivate(channel);
  if (channel->has_thread) {
    channel->is_closing = true;
    control->wakeups++;
    heap_futex_wake(&control->wakeups);
    uv_thread_join(&channel->thread);
    fallocate(channel->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, HEAP_RING_OFFSET,
              (off_t)channel->reader.ring_bytes);
  }
  if (control) munmap(control, HEAP_RING_OFFSET + channel->reader.ring_bytes);
  close_at(&channel->file);
  channel->has_thread = false;
  channel->reader = (struct ring_reader){0};
}

enum heap_ending channel_failure(const struct channel *channel) {
  const struct heap_control *control = channel->reader.control;
  if (control->failed_generation != channel->reader.generation) return NOT_ENDED;
  uint32_t failure = control->failure;
  return failure >= ENDED_BY_TIMEOUT && failure <= ENDED_BY_SANDBOX ? failure : ENDED_BY_OVERRUN;
}
