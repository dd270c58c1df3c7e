#include "src/profiling/common/unwind_queue.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "src/base/handle.h"
#include "src/base/large_stack.h"
#include "src/profiling/runtimes/readers.h"

enum {
  SHRINK_MS = 3000,
  ENTRY_RESERVE_BYTES = 8192,  // So that a job's entry cannot fail after the job was added.
};

static void run_thread(void *argument) {
  struct unwind_queue *queue = argument;
  prctl(PR_SET_NAME, "unwinder");
  uv_mutex_lock(&queue->mutex);
  while (!queue->is_ending) {
    struct unwind_batch *batch = TAILQ_FIRST(&queue->waiting);
    if (!batch) {
      uv_cond_wait(&queue->has_work, &queue->mutex);
      continue;
    }
    TAILQ_REMOVE(&queue->waiting, batch, link);
    uv_mutex_unlock(&queue->mutex);
    unwind_batch_run(batch, &queue->unwinder);
    uv_mutex_lock(&queue->mutex);
    TAILQ_INSERT_TAIL(&queue->done, batch, link);
    uv_mutex_unlock(&queue->mutex);
    uv_async_send(queue->returned);
    uv_mutex_lock(&queue->mutex);
  }
  uv_mutex_unlock(&queue->mutex);
}

static void empty_pool(struct unwind_queue *queue) {
  for (struct unwind_batch *batch = TAILQ_FIRST(&queue->pool), *next; batch; batch = next) {
    next = TAILQ_NEXT(batch, link);
    unwind_batch_destroy(batch);
  }
  TAILQ_INIT(&queue->pool);
}

// Batches and the heap would otherwise keep the size of their busiest moment for as long as any
// trace runs.
static void shrink(uv_timer_t *timer) {
  empty_pool(timer->data);
  malloc_trim(0);
}

static struct unwind_batch *take_batch(struct unwind_queue *queue) {
  struct unwind_batch *batch = TAILQ_FIRST(&queue->pool);
  if (!batch) return unwind_batch_create();
  TAILQ_REMOVE(&queue->pool, batch, link);
  return batch;
}

static void finish_batch(struct unwind_queue *queue, struct unwind_batch *batch) {
  struct unwind_feed *feed = batch->feed;
  queue->queued_bytes -= batch->job_bytes;
  if (feed) {
    feed->queued_bytes -= batch->job_bytes;
    feed->entry_bytes -= batch->entries.size;
    feed->on_batch(feed, batch);
  }
  unwind_batch_reset(batch);
  TAILQ_INSERT_HEAD(&queue->pool, batch, link);
}

static void on_returned(uv_async_t *async) {
  struct unwind_queue *queue = async->data;
  struct batches done = TAILQ_HEAD_INITIALIZER(done);
  uv_mutex_lock(&queue->mutex);
  TAILQ_CONCAT(&done, &queue->done, link);
  uv_mutex_unlock(&queue->mutex);
  bool was_cleared = false;
  for (struct unwind_batch *batch = TAILQ_FIRST(&done), *next; batch; batch = next) {
    next = TAILQ_NEXT(batch, link);
    TAILQ_REMOVE(&queue->in_flight, batch, in_flight_link);
    frame_table_apply_definitions(&queue->frames, &batch->definitions);
    was_cleared = batch->order == BATCH_CLEAR_ALL;
    if (batch->feed) batch->feed->batches_out--;
    finish_batch(queue, batch);
  }
  if (was_cleared && !queue->feed_count && TAILQ_EMPTY(&queue->in_flight)) {
    frame_table_deinit(&queue->frames);
    shrink(queue->shrink_timer);
  }
}

static void send_off(struct unwind_queue *queue, struct unwind_batch *batch) {
  TAILQ_INSERT_TAIL(&queue->in_flight, batch, in_flight_link);
  uv_mutex_lock(&queue->mutex);
  TAILQ_INSERT_TAIL(&queue->waiting, batch, link);
  uv_mutex_unlock(&queue->mutex);
  uv_cond_signal(&queue->has_work);
}

void unwind_queue_submit(struct unwind_feed *feed) {
  struct unwind_batch *batch = feed->open;
  if (!batch) return;
  feed->open = NULL;
  if (batch->job_bytes || feed->batches_out) {
    feed->batches_out++;
    send_off(feed->queue, batch);
  } else {
    finish_batch(feed->queue, batch);
  }
}

static void clear_caches(struct unwind_queue *queue, enum batch_order order) {
  struct unwind_batch *batch = take_batch(queue);
  if (!batch) return;
  batch->feed = NULL;
  batch->order = order;
  send_off(queue, batch);
}

uint64_t unwind_queue_expire_caches(struct unwind_queue *queue, uint64_t lifetime_ms) {
  uint64_t now_ms = uv_now(queue->shrink_timer->loop);
  if (now_ms - queue->cleared_at_ms >= lifetime_ms) {
    clear_caches(queue, BATCH_CLEAR_CACHES);
    queue->cleared_at_ms = now_ms;
  }
  return queue->cleared_at_ms + lifetime_ms - now_ms;
}

static struct unwind_batch *open_batch(struct unwind_feed *feed) {
  if (feed->open) return feed->open;
  struct unwind_batch *batch = feed->open = take_batch(feed->queue);
  if (!batch) return NULL;
  batch->feed = feed;
  batch->uses_runtimes = feed->uses_runtimes;
  batch->seeks_tasks = feed->seeks_tasks;
  snprintf(batch->symbol_folders, sizeof batch->symbol_folders, "%s", feed->symbol_folders);
  return batch;
}

void *unwind_queue_add_entry(struct unwind_feed *feed, size_t bytes) {
  struct unwind_batch *batch = open_batch(feed);
  uint8_t *entry = batch ? buffer_room(&batch->entries, bytes) : NULL;
  if (!entry) return NULL;
  batch->entries.size += bytes;
  feed->entry_bytes += bytes;
  return entry;
}

static bool has_room(const struct unwind_feed *feed, size_t bytes) {
  const struct unwind_queue *queue = feed->queue;
  size_t share = UNWIND_QUEUE_BYTES / MIN(queue->feed_count, 2);
  if (feed->limit_bytes) share = MIN(share, feed->limit_bytes);
  return queue->queued_bytes + bytes <= UNWIND_QUEUE_BYTES && feed->queued_bytes + bytes <= share;
}

// Returns a job of which only the header is filled in. Its size must be whole cache lines.
static void *add_job(struct unwind_feed *feed, enum job_kind kind, size_t bytes,
                     struct address_space *space) {
  if (!has_room(feed, bytes)) return NULL;
  size_t after = feed->open ? feed->open->job_bytes + bytes : 0;
  if (after > BATCH_JOB_BYTES || (feed->limit_bytes && after > feed->limit_bytes / 4))
    unwind_queue_submit(feed);
  struct unwind_batch *batch = open_batch(feed);
  // At a rate that fills batches, a huge page wastes no memory and saves misses of the TLB.
  if (batch && after > BATCH_JOB_BYTES && !batch->has_huge_pages)
    batch->has_huge_pages = !madvise(batch->jobs, batch->mapped_bytes, MADV_HUGEPAGE);
  if (!batch || !unwind_batch_reserve(batch, bytes) ||
      !buffer_room(&batch->entries, ENTRY_RESERVE_BYTES))
    return NULL;
  if (space && (!batch->spaces.count || batch->spaces.items[batch->spaces.count - 1] != space)) {
    if (!VECTOR_PUSH(&batch->spaces, space)) return NULL;
    address_space_retain(space);
  }
  struct job_header *job = (struct job_header *)(batch->jobs + batch->job_bytes);
  *job = (struct job_header){bytes, kind};
  batch->job_bytes += bytes;
  feed->queued_bytes += bytes;
  feed->queue->queued_bytes += bytes;
  return job;
}

// Whole cache lines make the copy of a stack fastest.
static size_t room_for_stack(const struct stack_copy *stack, bool is_lent) {
  const struct scattered_stack *scattered = stack->scattered;
  if (!scattered) return roundup(stack->size, 64);
  size_t bytes = roundup(scattered_stack_bytes(scattered->piece_count), 64);
  for (uint32_t i = 0; !is_lent && i < scattered->piece_count; i++)
    bytes += roundup(scattered->pieces[i].size, 64);
  return bytes;
}

static struct stack_copy put_stack(uint8_t *room, const struct stack_copy *stack, bool is_lent) {
  if (!stack->scattered) {
    if (stack->size) memcpy(room, stack->bytes, stack->size);
    return (struct stack_copy){room, stack->start, .size = stack->size};
  }
  size_t table_bytes = scattered_stack_bytes(stack->scattered->piece_count);
  struct scattered_stack *scattered = memcpy(room, stack->scattered, table_bytes);
  room += roundup(table_bytes, 64);
  for (uint32_t i = 0; !is_lent && i < scattered->piece_count; i++) {
    struct stack_piece *piece = &scattered->pieces[i];
    piece->bytes = memcpy(room, piece->bytes, piece->size);
    room += roundup(piece->size, 64);
  }
  return scattered_stack_as_copy(scattered);
}

static bool borrow(struct unwind_batch *batch, struct loan_list loans) {
  for (size_t i = 0; i < loans.count; i++) {
    if (batch->loans.count && batch->loans.items[batch->loans.count - 1] == loans.items[i])
      continue;
    if (!VECTOR_PUSH(&batch->loans, loans.items[i])) return false;
    loans.items[i]->references++;
  }
  return true;
}

bool unwind_queue_add_sample(struct unwind_feed *feed, const struct sample *sample,
                             struct address_space *space, enum unwind_method method,
                             enum stack_end end) {
  size_t kernel_count = sample->kernel_chain.count;
  size_t user_count = method == UNWIND_GIVEN_CHAIN ? sample->user_chain.count : 0;
  struct stack_copy stack = {0};
  if (method == UNWIND_BY_CFI || method == UNWIND_BY_FRAME_POINTERS) stack = sample->stack;
  // A feed's own limit is on all the stacks that wait, so it takes copies, which are counted.
  bool is_lent = stack.scattered && sample->loans.count && !feed->limit_bytes;
  size_t copy_bytes = method == UNWIND_BY_CFI ? sample->runtime_copy.size : 0;
  size_t head_bytes = roundup(
      sizeof(struct unwind_job) + (kernel_count + user_count) * sizeof(uint64_t) + copy_bytes, 64);
  struct unwind_job *job =
      add_job(feed, JOB_UNWIND, head_bytes + room_for_stack(&stack, is_lent), space);
  if (!job) return false;
  if (is_lent && !borrow(feed->open, sample->loans)) {
    stack = (struct stack_copy){0};
    method = UNWIND_NOTHING;
    end = STACK_OUT_OF_MEMORY;
  }
  *job = (struct unwind_job){
      job->header,
      method,
      end,
      kernel_count,
      user_count,
      sample->is_chain_full,
      sample->real_time_ns,
      {space, sample->registers, put_stack((uint8_t *)job + head_bytes, &stack, is_lent),
       sample->is_copy_full, sample->is_32_bit},
      sample->copies_runtimes && method == UNWIND_BY_CFI,
      {sample->runtime_copy.runtime, copy_bytes,
       .bytes = job->addresses + kernel_count + user_count}};
  if (copy_bytes)
    memcpy(job->addresses + kernel_count + user_count, sample->runtime_copy.bytes, copy_bytes);
  if (kernel_count)
    memcpy(job->addresses, sample->kernel_chain.items, kernel_count * sizeof(uint64_t));
  if (user_count)
    memcpy(job->addresses + kernel_count, sample->user_chain.items, user_count * sizeof(uint64_t));
  return true;
}

void unwind_queue_add_kernel_code(struct unwind_feed *feed, uint64_t start, uint64_t size,
                                  const char *name) {
  size_t name_bytes = strlen(name) + 1;
  struct kernel_code_job *job =
      add_job(feed, JOB_KERNEL_CODE, roundup(sizeof *job + name_bytes, 64), NULL);
  if (!job) return;
  *job = (struct kernel_code_job){job->header, start, size};
  memcpy(job->name, name, name_bytes);
}

void unwind_queue_add_new_code(struct unwind_feed *feed, struct address_space *space) {
  enum { MAX_BATCHES_OUT = 2 };  // With more, the unwinder is busy and hurrying gains nothing.
  space->has_new_code = false;
  struct new_code_job *job = add_job(feed, JOB_NEW_CODE, roundup(sizeof *job, 64), space);
  if (!job) return;
  job->space = space;
  if (feed->batches_out < MAX_BATCHES_OUT) unwind_queue_submit(feed);
}

bool unwind_queue_add_runtime(struct unwind_feed *feed, struct address_space *space,
                              uint64_t address) {
  struct new_code_job *job = add_job(feed, JOB_RUNTIME, roundup(sizeof *job, 64), space);
  if (!job) return false;
  *job = (struct new_code_job){job->header, space, address};
  unwind_queue_submit(feed);
  return true;
}

bool unwind_queue_add_inspection(struct unwind_feed *feed, struct address_space *space,
                                 struct inspection_job job) {
  struct inspection_job *room = add_job(feed, JOB_INSPECTION, roundup(sizeof job, 64), space);
  if (!room) return false;
  job.header = room->header;
  job.space = space;
  if (!VECTOR_PUSH(&feed->open->descriptors, job.memory)) close_at(&job.memory);
  *room = job;
  return true;
}

bool unwind_queue_join(struct unwind_queue *queue, struct unwind_feed *feed) {
  uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, LARGE_STACK_BYTES};
  if (!queue->has_thread && uv_thread_create_ex(&queue->thread, &options, run_thread, queue))
    return false;
  queue->has_thread = true;
  if (!queue->feed_count++) {
    queue->cleared_at_ms = uv_now(queue->shrink_timer->loop);
    uv_timer_start(queue->shrink_timer, shrink, SHRINK_MS, SHRINK_MS);
  }
  feed->queue = queue;
  return true;
}

// The batch's definitions must still come back.
static void cancel(struct unwind_batch *batch) {
  batch->feed->batches_out--;
  batch->feed->queued_bytes -= batch->job_bytes;
  batch->feed->entry_bytes -= batch->entries.size;
  batch->feed = NULL;
  batch->is_cancelled = true;
}

void unwind_queue_give_up(struct unwind_feed *feed) {
  unwind_queue_submit(feed);
  struct unwind_batch *batch;
  TAILQ_FOREACH(batch, &feed->queue->in_flight, in_flight_link) {
    if (batch->feed != feed) continue;
    cancel(batch);
    feed->on_batch(feed, &(struct unwind_batch){.entries = batch->entries});
  }
}

// With no batch in flight, the unwinder's thread is waiting for one.
void unwind_queue_take_helper(struct unwind_feed *feed, struct helper *helper) {
  struct unwind_queue *queue = feed->queue;
  if (!queue || queue->feed_count > 1 || !TAILQ_EMPTY(&queue->in_flight)) return;
  struct module_context *context = &queue->unwinder.cache.context;
  if (context->must_keep_helper || !context->helper.pid) return;
  *helper = context->helper;
  context->helper = (struct helper){.socket = -1};
}

void unwind_queue_leave(struct unwind_feed *feed) {
  struct unwind_queue *queue = feed->queue;
  if (!queue) return;
  struct unwind_batch *batch;
  TAILQ_FOREACH(batch, &queue->in_flight, in_flight_link) {
    if (batch->feed == feed) cancel(batch);
  }
  if (feed->open) {
    feed->open->feed = NULL;
    finish_batch(queue, feed->open);
  }
  feed->open = NULL;
  feed->queue = NULL;
  if (--queue->feed_count) return;
  uv_timer_stop(queue->shrink_timer);
  clear_caches(queue, BATCH_CLEAR_ALL);
}

struct unwind_queue *unwind_queue_create(uv_loop_t *loop) {
  struct unwind_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return NULL;
  TAILQ_INIT(&queue->in_flight);
  TAILQ_INIT(&queue->pool);
  TAILQ_INIT(&queue->waiting);
  TAILQ_INIT(&queue->done);
  held_files_init(&queue->held_files);
  uv_mutex_init(&queue->mutex);
  uv_cond_init(&queue->has_work);
  queue->returned = handle_new_async(loop, on_returned, queue);
  queue->shrink_timer = handle_new_timer(loop, queue);
  if (unwinder_init(&queue->unwinder) && runtime_readers_add_all(&queue->unwinder) &&
      queue->returned && queue->shrink_timer)
    return queue;
  unwind_queue_destroy(queue);
  return NULL;
}

void unwind_queue_destroy(struct unwind_queue *queue) {
  if (!queue) return;
  // A stack may run through many files that are each slow to read.
  queue->unwinder.cache.context.is_ending = true;
  uv_mutex_lock(&queue->mutex);
  queue->is_ending = true;
  uv_mutex_unlock(&queue->mutex);
  uv_cond_signal(&queue->has_work);
  if (queue->has_thread) uv_thread_join(&queue->thread);
  unwinder_deinit(&queue->unwinder);
  for (struct unwind_batch *batch = TAILQ_FIRST(&queue->in_flight), *next; batch; batch = next) {
    next = TAILQ_NEXT(batch, in_flight_link);
    unwind_batch_destroy(batch);
  }
  empty_pool(queue);
  frame_table_deinit(&queue->frames);
  held_files_deinit(&queue->held_files);
  handle_close(queue->returned);
  handle_close(queue->shrink_timer);
  uv_cond_destroy(&queue->has_work);
  uv_mutex_destroy(&queue->mutex);
  free(queue);
}
