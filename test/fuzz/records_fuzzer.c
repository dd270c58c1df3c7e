// Records in one CPU's two rings, through the decoder and the intake, into the process table, the
// unwind queue and the writer.
#include "src/profiling/capture/perf/decoder.h"
#include "src/profiling/perf/instance.h"
#include "src/profiling/perf/intake.h"
#include "src/profiling/perf/sample_writer.h"
#include "test/fuzz/fuzzer.h"
#include "test/unit/memory_writer.h"

enum { RING_BYTES = 4096 };

static struct decoder decoder;
static struct sample_writer writer;

static bool look_ahead(struct capture *capture UNUSED, pid_t pid, struct address_space **space) {
  return decoder_look_ahead(&decoder, pid, space);
}

// The kernel frames its records rightly, whatever is in them. The ring starts near its end.
static void fill(struct ring *ring, struct cursor *in) {
  uint64_t head = ring->position = ring->released = RING_BYTES - 64;
  for (struct cursor body;
       (body = fuzz_part(in)).left > 8 && head - ring->position + body.left < RING_BYTES;) {
    struct perf_event_header header = {body.at[0], body.at[1] | body.at[2] << 8, body.left & ~7};
    for (size_t i = 0; i < header.size; i += 8, head += 8)
      memcpy((void *)ring_at(ring, head), i ? body.at + i : (void *)&header, 8);
  }
  ring->control->data_head = head;
}

// The unwinder has a fuzzer of its own, so each job gets a marker for its stack.
static void write_open_batch(struct unwind_batch *batch) {
  for (size_t offset = 0; offset < batch->job_bytes;) {
    const struct job_header *job = (const struct job_header *)(batch->jobs + offset);
    if (job->kind == JOB_UNWIND)
      buffer_append(&batch->results, (uint32_t[]){STACK_TRUNCATED, 0, 0}, 12);
    offset += job->bytes;
  }
  sample_writer_write_batch(&writer, batch);
}

static struct instance_context *shared_context(void) {
  static struct perf_context context;
  static struct unwind_feed resident = {.symbol_folders = ""};  // It keeps the queue's caches.
  if (!context.base.queue && (!(context.base.queue = unwind_queue_create(uv_default_loop())) ||
                              !unwind_queue_join(context.base.queue, &resident)))
    abort();
  return &context.base;
}

FUZZ() {
  static uint64_t data[2][RING_BYTES / 8];
  struct record_layout layout = {cursor_u32(&in), cursor_u8(&in)};
  uint8_t choices = cursor_u8(&in);
  struct event_spec specs[2] = {{.attr.type = PERF_TYPE_SOFTWARE}};
  struct event_config config = {
      {.events = {specs, 1 + (choices & 1), 2},
       .clock = CLOCK_MONOTONIC,
       .kernel_frames = choices & 2,
       .user_frames = 1 + (choices >> 2 & 3),
       .off_cpu = choices & 16,
       .has_scope = true,
       .tasks.threads.count = choices >> 5 & 1},
      .scope = {.target_cmdlines = {(char *[]){"a*"}, 1}, .ancestors = {(int32_t[]){1}, 1}}};
  struct memory_writer memory = MEMORY_WRITER;
  struct instance instance = {.context = shared_context(), .feed.symbol_folders = ""};
  instance.output =
      (struct interned_output){&memory.writer, .table = &instance.context->queue->frames};
  interned_output_begin(&instance.output, 0);
  unwind_queue_join(instance.context->queue, &instance.feed);
  // With an unwinder that seems busy, new code does not send the open batch off early.
  instance.feed.batches_out = 100;
  struct intake intake;
  intake_init(&intake, &instance, &config);
  intake.processes.context.proc.root = "/nonexistent";  // So that no real process is touched.
  struct capture capture = {&(struct capture_operations){.look_ahead = look_ahead},
                            .sink = &intake.sink};
  intake.capture = &capture;

  struct perf_event_mmap_page controls[2];
  struct cpu_events events = {.members = (1 << config.capture.events.count) - 1}, *list = &events;
  struct event_ring *rings[] = {&events.changes, &events.samples};
  for (size_t i = 0; i < 2; i++) {
    *rings[i] = (struct event_ring){
        .source.ring = {&controls[i], (uint8_t *)data[i], .size = RING_BYTES}, .cpu = &events};
    fill(&rings[i]->source.ring, &in);
  }
  struct event_set set = {&config.capture, {.layout = layout}, .cpus = {&list, 1, 1}};
  // A ring this small would always count as nearly full, and make the intake distrust every
  // mapping.
  if (!(choices & 64)) events.losses.overflow_position = UINT64_MAX;
  decoder = (struct decoder){&capture, .events = &set};
  instance.notes = (struct trace_notes){&instance.output, "", .track_uuid = 1};
  struct merge merge = {0};
  decoder_begin_pass(&decoder, &merge, 0);
  merge_begin(&merge, UINT64_MAX);
  while (!decoder_take_turn(&merge, &capture)) continue;
  decoder_release(&decoder);

  struct sample_totals totals = instance.queued_totals;
  writer = (struct sample_writer){.packets = {&instance.output, .totals = &totals},
                                  .notes = &instance.notes};
  if (capture_config_has_waits(&config.capture))
    writer.waits = (struct wait_writer){&writer.packets, .proc = &intake.processes.context.proc};
  if (instance.feed.open) write_open_batch(instance.feed.open);
  wait_writer_end_all(&writer.waits, 0);
  sample_writer_deinit(&writer);
  if (totals.read != totals.written + totals.skipped + totals.out_of_scope) abort();

  unwind_queue_leave(&instance.feed);
  intake_deinit(&intake);
  merge_deinit(&merge);
  hash_map_free_all(&events.counts.thread_values);
  hash_map_free_all(&events.chosen_events);
  interned_output_deinit(&instance.output);
  buffer_deinit(&memory.trace);
}
