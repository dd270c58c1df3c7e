#include "src/profiling/perf/sample_writer.h"

#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

enum { SAMPLE_MAX_FIELDS = 10 };  // Beside the counts.

// Any other end is UNSUPPORTED.
static const uint8_t unwind_errors[STACK_END_COUNT] = {
    [STACK_TRUNCATED] = PB__UNWIND_ERROR__BAD_MEMORY,
    [STACK_NOT_RESIDENT] = PB__UNWIND_ERROR__BAD_MEMORY,
    [STACK_IN_EXEC] = PB__UNWIND_ERROR__NO_MAPPING,
    [STACK_IN_EXIT] = PB__UNWIND_ERROR__NO_MAPPING,
    [STACK_ON_SIGNAL_STACK] = PB__UNWIND_ERROR__BAD_MEMORY,
    [STACK_NO_MAPPING] = PB__UNWIND_ERROR__NO_MAPPING,
    [STACK_LOST_MAPPINGS] = PB__UNWIND_ERROR__NO_MAPPING,
    [STACK_NO_UNWIND_DATA] = PB__UNWIND_ERROR__BAD_UNWIND_DATA,
    [STACK_BAD_UNWIND_DATA] = PB__UNWIND_ERROR__BAD_UNWIND_DATA,
    [STACK_UNREADABLE_FILE] = PB__UNWIND_ERROR__BAD_ELF,
    [STACK_NO_FRAME_POINTER] = PB__UNWIND_ERROR__BAD_UNWIND_DATA,
    [STACK_CODE_GONE] = PB__UNWIND_ERROR__BAD_MEMORY,
};

// A thread that is off the CPU.
struct wait {
  int32_t pid;
  int32_t tid;
  uint32_t cpu;
  uint64_t since_ns;
  struct frame_stack stack;
  uint32_t frames[];  // Each holds a reference.
};

static uint64_t count_in_part(struct cpu_totals *totals, size_t event, uint64_t count) {
  if (count < totals->at_part_start[event]) totals->at_part_start[event] = 0;
  totals->last[event] = count;
  return count - totals->at_part_start[event];
}

static void write_sample(struct sample_writer *writer, const struct entry *entry,
                         const uint64_t *counts, struct frame_stack stack,
                         const uint64_t *wait_count) {
  uint8_t skip_reason = entry->skip_reason;
  struct interned_output *output = writer->output;
  struct buffer *packet = &output->packet;
  bool is_written = VECTOR_RESERVE(&writer->cpus, entry->cpu + (size_t)1) &&
                    interned_output_begin(output, entry->time_ns);
  if (is_written) {
    uint32_t iid = stack.depth ? interned_output_stack(output, stack.frames, stack.depth) : 0;
    wire_number(packet, PACKET_TIMESTAMP, entry->time_ns);
    size_t start = wire_begin(packet, PACKET_PERF_SAMPLE);
    uint8_t *out =
        buffer_room(packet, (SAMPLE_MAX_FIELDS + (size_t)entry->word_count) * WIRE_MAX_FIELD_BYTES);
    if (out) {
      out = wire_put_number(out, SAMPLE_CPU, entry->cpu);
      if (entry->kind != ENTRY_POLLED) {
        out = wire_put_number(out, SAMPLE_PID, MAX(entry->pid, 0));
        out = wire_put_number(out, SAMPLE_TID, MAX(entry->tid, 0));
        out = wire_put_number(out, SAMPLE_CPU_MODE, entry->cpu_mode);
      }
      if (iid) out = wire_put_number(out, SAMPLE_CALLSTACK, iid);
      for (uint32_t i = 0; i < entry->word_count; i++)
        out = wire_put_number(out, i ? SAMPLE_FOLLOWER_COUNTS : SAMPLE_TIMEBASE_COUNT,
                              count_in_part(&writer->cpus.items[entry->cpu], i, counts[i]));
      if (stack.end)
        out = wire_put_number(out, SAMPLE_UNWIND_ERROR,
                              unwind_errors[stack.end] ?: PB__UNWIND_ERROR__UNSUPPORTED);
      if (skip_reason) out = wire_put_number(out, SAMPLE_SKIP_REASON, skip_reason);
      if (wait_count) out = wire_put_number(out, SAMPLE_WAIT_COUNT, *wait_count);
      packet->size = out - packet->data;
    }
    wire_end(packet, start);
    is_written = interned_output_end(output);
  }
  if (skip_reason == PB__SKIP_REASON__OUT_OF_SCOPE) return;
  if (is_written && !skip_reason) {
    writer->totals->written++;
  } else {
    writer->totals->skipped++;
  }
}

static void free_wait(struct sample_writer *writer, struct wait *wait) {
  for (size_t i = 0; i < wait->stack.depth; i++)
    frame_table_release(writer->output->table, wait->frames[i]);
  free(wait);
  writer->totals->read++;
}

static void begin_wait(struct sample_writer *writer, const struct entry *entry,
                       struct frame_stack stack) {
  struct wait *old = hash_map_remove(&writer->waits, entry->tid);
  struct wait *wait =
      stack.depth ? malloc(sizeof *wait + stack.depth * sizeof *wait->frames) : NULL;
  writer->totals->skipped += old != NULL;
  if (old) free_wait(writer, old);
  if (!wait || !hash_map_put(&writer->waits, entry->tid, wait)) {
    free(wait);
    writer->totals->read++;
    writer->totals->skipped++;
    return;
  }
  *wait = (struct wait){entry->pid,
                        entry->tid,
                        entry->cpu,
                        entry->time_ns,
                        {wait->frames, stack.depth, .end = stack.end}};
  for (size_t i = 0; i < stack.depth; i++)
    wait->frames[i] = interner_retain(&writer->output->table->frames, stack.frames[i]);
}

static void write_time(struct sample_writer *writer, struct entry entry, struct frame_stack stack,
                       int kind, uint64_t weight_ns, const uint64_t *wait_count) {
  if (!VECTOR_RESERVE(&writer->cpus, entry.cpu + (size_t)1)) {
    writer->totals->skipped++;
    return;
  }
  uint64_t *totals = writer->cpus.items[entry.cpu].times_ns;
  totals[TIME_ALL] += weight_ns;
  totals[kind] += weight_ns;
  entry.word_count = writer->wall_period_ns ? TIME_COUNT : 1;
  write_sample(writer, &entry, totals, stack, wait_count);
}

// The count is null unless the wait is an estimate.
static void write_wait(struct sample_writer *writer, const struct wait *wait, uint32_t number,
                       uint64_t time_ns, const uint64_t *count) {
  write_time(
      writer,
      (struct entry){ENTRY_SAMPLE, CPU_MODE_KERNEL, .cpu = number, wait->pid, wait->tid, time_ns},
      wait->stack, TIME_WAITING, time_ns - MIN(wait->since_ns, time_ns), count);
}

static void write_taken(struct sample_writer *writer, const struct entry *entry,
                        struct frame_stack stack) {
  struct entry head = *entry;
  if (entry->has_job && !stack.depth) head.skip_reason = PB__SKIP_REASON__UNWIND_STAGE;
  if (!writer->wall_period_ns) return write_sample(writer, &head, entry->words, stack, NULL);
  write_time(writer, head, stack, TIME_RUNNING, head.skip_reason ? 0 : writer->wall_period_ns,
             NULL);
}

static void end_wait(struct sample_writer *writer, const struct entry *entry) {
  struct wait *wait = hash_map_remove(&writer->waits, entry->tid);
  if (!wait) return;
  if (entry->word_count) wait->since_ns -= entry->words[1];
  if (entry->kind == ENTRY_RESUMED)
    write_wait(writer, wait, entry->cpu, entry->time_ns, entry->word_count ? entry->words : NULL);
  if (entry->kind == ENTRY_NO_WAIT) writer->totals->out_of_scope++;
  free_wait(writer, wait);
}

void sample_writer_end_waits(struct sample_writer *writer, uint64_t time_ns) {
  struct wait *wait;
  HASH_MAP_EACH (wait, &writer->waits) {
    if (time_ns) write_wait(writer, wait, wait->cpu, time_ns, NULL);
    if (!time_ns) writer->totals->skipped++;
    free_wait(writer, wait);
  }
  hash_map_deinit(&writer->waits);
}

void sample_writer_end_part(struct sample_writer *writer, uint64_t time_ns) {
  struct wait *wait;
  HASH_MAP_EACH (wait, &writer->waits) {
    if (wait->since_ns >= time_ns) continue;
    write_wait(writer, wait, wait->cpu, time_ns, NULL);
    writer->totals->read++;
    wait->since_ns = time_ns;
  }
  for (size_t i = 0; i < writer->cpus.capacity; i++) {
    struct cpu_totals *totals = &writer->cpus.items[i];
    memcpy(totals->at_part_start, totals->last, sizeof totals->last);
  }
}

static void write_loss(struct sample_writer *writer, const struct entry *entry) {
  Pb__PerfSample sample = PB__PERF_SAMPLE__INIT;
  WIRE_SET(sample, cpu, entry->cpu);
  WIRE_SET(sample, kernel_records_lost, entry->words[0]);
  Pb__TracePacket packet = trace_packet_now();
  packet.perf_sample = &sample;
  if (entry->words[0]) interned_output_write_message(writer->output, &packet);
  writer->totals->lost += entry->words[0];
  sample_writer_end_waits(writer, 0);  // Their ends may be among the records that were lost.
}

static void write_entry(struct sample_writer *writer, const struct entry *entry,
                        struct cursor *results) {
  struct frame_stack stack = entry->has_job ? frame_table_take_stack(writer->output->table, results)
                                            : (struct frame_stack){0};
  if (UNLIKELY(stack.needed_bytes) && writer->capture) {
    writer->capture->operations->adapt_copy_size(writer->capture, entry->pid, stack.needed_bytes,
                                                 stack.end == STACK_TRUNCATED);
  }
  switch ((enum entry_kind)entry->kind) {
    case ENTRY_SAMPLE:
    case ENTRY_POLLED:
      write_taken(writer, entry, stack);
      break;
    case ENTRY_PACKET:
      interned_output_write_plain(writer->output, (const uint8_t *)(entry->words + 1),
                                  entry->words[0]);
      break;
    case ENTRY_LOSS:
      write_loss(writer, entry);
      break;
    case ENTRY_BLOCKED:
      begin_wait(writer, entry, stack);
      break;
    case ENTRY_NO_WAIT:
    case ENTRY_RESUMED:
      end_wait(writer, entry);
      break;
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
  sample_writer_end_waits(writer, 0);
  VECTOR_FREE(&writer->cpus);
}
