#include "src/profiling/perf/sample_writer.h"

#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

void sample_writer_end_part(struct sample_writer *writer, uint64_t time_ns) {
  wait_writer_end_part(&writer->waits, time_ns);
  packet_writer_end_part(&writer->packets);
  writer->described_at_restarts = 0;
}

static void write_loss(struct sample_writer *writer, const struct entry *entry) {
  Pb__PerfSample sample = PB__PERF_SAMPLE__INIT;
  WIRE_SET(sample, cpu, entry->cpu);
  WIRE_SET(sample, kernel_records_lost, entry->words[0]);
  Pb__TracePacket packet = trace_packet_now();
  packet.perf_sample = &sample;
  if (entry->words[0]) interned_output_write_message(writer->packets.output, &packet);
  writer->packets.totals->lost += entry->words[0];
  wait_writer_end_all(&writer->waits, 0);  // Their ends may be among the records that were lost.
}

// They are an instant event, which comes just before its sample and has the same time.
static void write_fields(struct sample_writer *writer, const struct entry *entry) {
  enum { INSTANT = 3 };
  struct interned_output *output = writer->packets.output;
  uint64_t uuid = writer->notes->track_uuid + 1;
  if (writer->described_at_restarts != output->restarts + 1)
    trace_notes_describe_track(output, uuid, "tracepoint fields");
  writer->described_at_restarts = output->restarts + 1;
  if (!interned_output_begin(output, entry->time_ns)) return;
  wire_number(&output->packet, PACKET_TIMESTAMP, entry->time_ns);
  size_t start = wire_begin(&output->packet, PACKET_TRACK_EVENT);
  wire_number(&output->packet, EVENT_TYPE, INSTANT);
  wire_number(&output->packet, EVENT_TRACK, uuid);
  wire_bytes(&output->packet, EVENT_CATEGORIES, TRACEPOINT_CATEGORY, strlen(TRACEPOINT_CATEGORY));
  buffer_append(&output->packet, entry->words + 1, entry->words[0]);
  wire_end(&output->packet, start);
  interned_output_end(output);
}

static void take_inspection(struct sample_writer *writer, const struct entry *entry,
                            struct cursor *results) {
  struct inspection_result head;
  uint64_t time_ns = entry->words[0];
  cursor_read(results, &head, sizeof head);
  struct task_result tasks;
  for (uint64_t i = 0; time_ns && i < head.count && cursor_read(results, &tasks, sizeof tasks); i++)
    wait_writer_take_tasks(&writer->waits, entry,
                           frame_table_take_stack(writer->packets.output->table, results), tasks,
                           time_ns);
  const struct thread_record *threads =
      time_ns ? NULL : cursor_take_array(results, head.count, sizeof *threads);
  inspections_take_result(writer->inspections, entry, head, threads);
}

static void write_entry(struct sample_writer *writer, const struct entry *entry,
                        struct cursor *results) {
  struct interned_output *output = writer->packets.output;
  struct frame_stack stack =
      entry->has_job ? frame_table_take_stack(output->table, results) : (struct frame_stack){0};
  if (UNLIKELY(stack.needed_bytes) && writer->capture) {
    writer->capture->operations->adapt_copy_size(writer->capture, entry->pid, stack.needed_bytes,
                                                 stack.end == STACK_TRUNCATED);
  }
  if (entry->kind <= ENTRY_POLLED && !writer->waits.packets) {
    struct sample_head head = sample_head_of(entry);
    if (entry->has_job && !stack.depth) head.skip_reason = PB__SKIP_REASON__UNWIND_STAGE;
    packet_writer_write(&writer->packets, head, entry->words, entry->word_count, stack, NULL);
  } else if (entry->kind == ENTRY_PACKET) {
    interned_output_write_plain(output, (const uint8_t *)(entry->words + 1), entry->words[0]);
  } else if (entry->kind == ENTRY_FIELDS) {
    write_fields(writer, entry);
  } else if (entry->kind == ENTRY_LOSS) {
    write_loss(writer, entry);
  } else if (entry->kind == ENTRY_INSPECTED) {
    take_inspection(writer, entry, results);
  } else {
    wait_writer_take(&writer->waits, entry, stack);
  }
}

void sample_writer_write_batch(struct sample_writer *writer, const struct unwind_batch *batch) {
  struct cursor results = cursor_over(batch->results.data, batch->results.size);
  for (size_t offset = 0; offset < batch->entries.size;) {
    const struct entry *entry = (const struct entry *)(batch->entries.data + offset);
    offset += sizeof *entry + entry->word_count * sizeof(uint64_t);
    write_entry(writer, entry, &results);
  }
}

void sample_writer_deinit(struct sample_writer *writer) {
  wait_writer_deinit(&writer->waits);
  VECTOR_FREE(&writer->packets.cpus);
}
