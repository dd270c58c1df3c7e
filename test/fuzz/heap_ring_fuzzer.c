// What a client may write into its ring, through a target into the queue and the totals of each
// stack.
#include "src/profiling/memory/dump_writer.h"
#include "test/fuzz/fuzzer.h"
#include "test/unit/memory_writer.h"

enum { RING_BYTES = 8192 };

static struct dump_writer writer;

// The jobs are taken as they were queued, and each gets a stack from its own bytes. The unwinder
// has a fuzzer of its own.
static void count(struct unwind_feed *feed) {
  struct frame_table *table = writer.notes->output->table;
  const struct unwind_batch *batch = feed->open;
  const uint8_t *jobs = batch ? batch->jobs : NULL;
  for (size_t offset = 0; batch && offset < batch->entries.size;
       offset += sizeof(struct heap_entry)) {
    const struct heap_entry *entry = (const struct heap_entry *)(batch->entries.data + offset);
    if (entry->kind == HEAP_ENTRY_FREE)
      heap_usage_free(&entry->target->usage, entry->sequence, false);
    if (entry->kind == HEAP_ENTRY_RESIZE)
      heap_usage_resize(&entry->target->usage, entry->sequence, (int64_t)entry->size);
    if (entry->kind != HEAP_ENTRY_ALLOCATION) continue;
    const struct unwind_job *job = (const struct unwind_job *)jobs;
    jobs += job->header.bytes;
    uint32_t frame = frame_table_marker(
        table, 1 + hash_bytes(job->sample.stack.bytes, job->sample.stack.size) % 4);
    if (!dump_writer_count(&writer, entry, (struct frame_stack){&frame, 1, .end = STACK_TRUNCATED}))
      abort();
  }
}

FUZZ() {
  static struct unwind_queue *queue;
  static struct unwind_feed resident = {.symbol_folders = ""};  // It keeps the queue's caches.
  if (!queue &&
      (!(queue = unwind_queue_create(uv_default_loop())) || !unwind_queue_join(queue, &resident)))
    abort();
  struct memory_writer memory = MEMORY_WRITER;
  struct interned_output output = {&memory.writer, &queue->frames, .keeps_state = true};
  struct trace_notes notes = {&output, "", .track_uuid = 1};
  uint8_t choices = cursor_u8(&in);
  memory.writer.may_wrap = choices & 2;
  writer = (struct dump_writer){&notes, .config = &(struct heap_config){
                                            .interval_bytes = 4096, .dumps_at_peak = choices & 1}};

  AUTO_FREE uint8_t *ring = calloc(1, RING_BYTES);
  struct heap_target *target = calloc(1, sizeof *target);
  if (!ring || !target) abort();
  uint64_t tail = cursor_u8(&in) * sizeof(struct heap_record);
  struct heap_control control = {
      .head = tail + cursor_u16(&in), .head_generation = 2, .failed_generation = cursor_u8(&in)};
  for (size_t i = 0; i < MIN(in.left, RING_BYTES); i++) ring[(tail + i) % RING_BYTES] = in.at[i];
  target->space = address_space_create();
  target->channel =
      (struct channel){.file = -1, .reader = {&control, ring, RING_BYTES, 2, tail, .tail = tail}};
  struct unwind_feed feed = {.symbol_folders = ""};
  unwind_queue_join(queue, &feed);
  heap_target_read(target, &feed);
  count(&feed);
  dump_writer_dump(&writer, target, 1, DUMP_LAST);

  unwind_queue_leave(&feed);
  target->channel.reader.control = NULL;
  heap_target_destroy(target);
  dump_writer_deinit(&writer);
  interned_output_deinit(&output);
  buffer_deinit(&memory.trace);
}
