#include "src/profiling/runtimes/inspection.h"

#define MAX_RECORDS_BYTES (256 * MIB)

void inspection_deinit(struct inspection *inspection) {
  remote_memory_forget(&inspection->memory);
  buffer_deinit(&inspection->records);
  hash_map_deinit(&inspection->task_offsets);
}

void inspection_add_task(struct inspection *inspection, uint64_t key, struct task_record task,
                         const void *bytes) {
  struct buffer *records = &inspection->records;
  uint32_t offset_plus_one = hash_map_get_id(&inspection->task_offsets, key);
  if (offset_plus_one) {
    ((struct task_record *)(records->data + offset_plus_one - 1))->count++;
    return;
  }
  size_t padded_bytes = roundup((size_t)task.bytes, sizeof(uint64_t));
  if (records->size > MAX_RECORDS_BYTES || !buffer_room(records, sizeof task + padded_bytes) ||
      !hash_map_put_id(&inspection->task_offsets, key, records->size + 1))
    return;
  task.count = 1;
  buffer_append(records, &task, sizeof task);
  buffer_append(records, bytes, task.bytes);
  buffer_append(records, &(uint64_t){0}, padded_bytes - task.bytes);
}

void inspection_add_thread(struct inspection *inspection, struct thread_record thread,
                           const struct buffer *name) {
  size_t length = MIN(name->size, sizeof thread.name - 1);
  while (length && length < name->size && (name->data[length] & 0xc0) == 0x80) length--;
  if (length) memcpy(thread.name, name->data, length);
  buffer_append(&inspection->records, &thread, sizeof thread);
}
