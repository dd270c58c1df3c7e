#include "src/profiling/helper/inspector.h"

#include <unistd.h>

#include "src/base/file.h"
#include "src/profiling/runtimes/runtimes.h"

struct inspector {
  struct inspection inspection;
  int memory;
};

static bool read_now(struct inspection *inspection, uint64_t address, void *out, size_t bytes) {
  return address && pread(((struct inspector *)inspection)->memory, out, bytes, (off_t)address) ==
                        (ssize_t)bytes;
}

static bool fetch(struct remote_memory *memory, uint64_t address, uint8_t *page) {
  return read_now(CONTAINER_OF(memory, struct inspection, memory), address, page,
                  REMOTE_PAGE_BYTES);
}

// A record counts only if two readings agree on it.
static void list_threads(const struct runtime *runtime, struct inspection *inspection) {
  enum { BYTES = sizeof(struct thread_record) };
  struct buffer *records = &inspection->records;
  struct hash_map first_reading = {0};
  runtime->list_threads(inspection);
  for (size_t at = 0; at < records->size; at += BYTES)
    hash_map_put_id(&first_reading, hash_bytes(records->data + at, BYTES), 1);
  buffer_clear(records);
  remote_memory_forget(&inspection->memory);
  if (first_reading.count) runtime->list_threads(inspection);
  size_t kept = 0;
  for (size_t at = 0; at < records->size; at += BYTES) {
    if (!hash_map_get(&first_reading, hash_bytes(records->data + at, BYTES))) continue;
    memmove(records->data + kept, records->data + at, BYTES);
    kept += BYTES;
  }
  records->size = kept;
  hash_map_deinit(&first_reading);
}

int inspector_run(const struct file_request *request, int memory, struct file_reply *reply) {
  struct inspector inspector = {{request->inspection, {.fetch = fetch}, .read_now = read_now},
                                memory};
  struct inspection *inspection = &inspector.inspection;
  const struct runtime *runtime = runtimes_get(inspection->request.layout.runtime);
  if (inspection->request.is_of_tasks && runtime->list_tasks) runtime->list_tasks(inspection);
  if (!inspection->request.is_of_tasks && runtime->list_threads) list_threads(runtime, inspection);
  reply->key.size = inspection->request.hint;
  const struct buffer *records = &inspection->records;
  int answer = records->size ? file_in_memory("records", records->data, records->size) : -1;
  inspection_deinit(inspection);
  return answer;
}
