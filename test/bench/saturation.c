#include "test/bench/saturation.h"

#include "src/base/clock.h"
#include "src/profiling/perf/sample_writer.h"
#include "test/bench/stages.h"

struct pipeline {
  struct unwind_feed feed;
  struct sample_writer writer;
};

static void on_batch(struct unwind_feed *feed, const struct unwind_batch *batch) {
  sample_writer_write_batch(&((struct pipeline *)feed)->writer, batch);
}

static void push(struct unwind_feed *feed, struct address_space *space,
                 const struct stack_sample *sample) {
  struct sample whole = {
      .registers = sample->registers, sample->stack, .is_copy_full = sample->is_copy_full};
  bool is_queued = unwind_queue_add_sample(feed, &whole, space, UNWIND_BY_CFI, STACK_WHOLE);
  struct entry *entry =
      entries_add(feed, (struct entry){ENTRY_SAMPLE, .has_job = true, .word_count = 1});
  require(is_queued && entry, "queue a sample");
  entry->words[0] = 0;
}

static void wait_for_batches(uv_loop_t *loop, const struct unwind_feed *feed, size_t allowed) {
  while (feed->batches_out > allowed) uv_run(loop, UV_RUN_ONCE);
}

struct thread_costs saturation_measure(const struct recorded *recorded) {
  uv_loop_t loop;
  require(!uv_loop_init(&loop), "make a loop");
  struct unwind_queue *queue = unwind_queue_create(&loop);
  require(queue, "make a queue");
  struct trace_writer sink = stages_discarding_writer();
  struct interned_output output = {&sink, &queue->frames, .restart_bytes = 256 * KIB};
  struct pipeline pipeline = {{on_batch, .symbol_folders = ""},
                              {.packets = {&output, .totals = &(struct sample_totals){0}}}};
  require(unwind_queue_join(queue, &pipeline.feed), "start the unwinder");
  uint64_t loop_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), all_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  VECTOR_EACH (sample, &recorded->samples) {
    push(&pipeline.feed, recorded->space, sample);
    wait_for_batches(&loop, &pipeline.feed, 2);
  }
  unwind_queue_submit(&pipeline.feed);
  wait_for_batches(&loop, &pipeline.feed, 0);
  loop_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - loop_ns;
  all_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - all_ns;
  require(pipeline.writer.packets.totals->written == recorded->samples.count, "write every sample");

  sample_writer_deinit(&pipeline.writer);
  interned_output_deinit(&output);
  unwind_queue_leave(&pipeline.feed);
  unwind_queue_destroy(queue);
  uv_run(&loop, UV_RUN_DEFAULT);
  uv_loop_close(&loop);
  double count = (double)recorded->samples.count;
  return (struct thread_costs){(double)loop_ns / count, (double)(all_ns - loop_ns) / count};
}
