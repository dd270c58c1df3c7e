#include "src/profiling/unwind/inspection_job.h"

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/profiling/modules/source_function.h"
#include "src/profiling/unwind/walk.h"

static struct unwound find_frames(const struct inspection_job *job, struct runtime_reader *reader,
                                  struct unwinder *unwinder, const struct task_record *task,
                                  const uint8_t *bytes) {
  struct unwound stack = {.frames = unwinder->frames};
  if (task->pc) {
    struct stack_sample sample = {job->space, .stack = {bytes, task->sp, .size = task->bytes},
                                  task->is_cut};
    if (cpu.return_slot != REGISTER_PC)
      registers_set(&sample.registers, cpu.return_slot, task->link);
    registers_set(&sample.registers, REGISTER_PC, task->pc);
    registers_set(&sample.registers, REGISTER_SP, task->sp);
    unwinder->runtime_copy = (struct runtime_copy){0};
    unwinder_walk(unwinder, &sample, &stack);
  } else if (reader->operations->name_task) {
    reader->operations->name_task(
        reader, job->space, (struct runtime_copy){reader->runtime, task->bytes, .bytes = bytes},
        &stack);
  }
  stack.depth = MIN(stack.depth, MAX_USER_FRAMES - 1);
  stack.frames[stack.depth++].location =
      source_function_marker(&unwinder->cache.context.definitions, job->task_marker);
  return stack;
}

// Returns how many there are.
static uint64_t add_tasks(const struct inspection_job *job, struct runtime_reader *reader,
                          struct unwinder *unwinder, struct cursor records,
                          struct buffer *results) {
  uint64_t count = 0;
  for (struct task_record task; cursor_read(&records, &task, sizeof task); count++) {
    const uint8_t *bytes = cursor_take(&records, roundup((uint64_t)task.bytes, sizeof(uint64_t)));
    if (!bytes) break;
    struct unwound stack = find_frames(job, reader, unwinder, &task, bytes);
    buffer_append(results, &(struct task_result){task.count, task.is_runnable},
                  sizeof(struct task_result));
    unwind_batch_add_result(results, 0, &stack, 0);
  }
  return count;
}

// Null unless the address lies in the file of a runtime.
static struct runtime_reader *ask(const struct inspection_job *job, struct unwinder *unwinder,
                                  struct buffer *records, uint64_t *hint) {
  struct walk walk = {unwinder, .view = {&unwinder->cache.context, .space = job->space}};
  struct file_request request;
  struct file_reply reply;
  file_request_init(&request, FILE_INSPECT, &job->space->owner, NULL);
  request.inspection = job->request;
  if (!walk_enter(&walk, job->address) || !module_find_bias(&walk.view, &request.inspection.bias))
    return NULL;
  request.inspection.layout = walk.view.module->image->runtime;
  AUTO_CLOSE int fd = module_ask_with_data(
      &(struct module_view){walk.view.context, .space = job->space}, &request, job->memory, &reply);
  if (reply.status == FILE_OK) *hint = reply.key.size;
  off_t bytes = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
  uint8_t *room = bytes > 0 ? buffer_room(records, bytes) : NULL;
  if (room && pread(fd, room, bytes, 0) == bytes) records->size = bytes;
  return runtime_reader_find(unwinder->readers, request.inspection.layout.runtime);
}

bool inspection_job_run(const struct inspection_job *job, struct unwinder *unwinder,
                        struct buffer *results) {
  uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
  struct inspection_result head = {.hint = job->request.hint};
  AUTO_BUFFER struct buffer records = {0};
  size_t start = results->size;
  unwinder->cache.context.sampled_at_ns = clock_ns(CLOCK_REALTIME);
  struct runtime_reader *reader = ask(job, unwinder, &records, &head.hint);
  buffer_append(results, &head, sizeof head);
  if (reader && job->request.is_of_tasks) {
    head.count = add_tasks(job, reader, unwinder, cursor_over(records.data, records.size), results);
  } else if (reader) {
    head.count = records.size / sizeof(struct thread_record);
    buffer_append(results, records.data, head.count * sizeof(struct thread_record));
  }
  head.cost_ns = clock_ns(CLOCK_MONOTONIC) - began_ns;
  if (results->failed) return results->size = start, false;
  return memcpy(results->data + start, &head, sizeof head);
}
