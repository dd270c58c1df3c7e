#include "src/profiling/perf/sample_packet.h"

#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

enum { SAMPLE_MAX_FIELDS = 16 };  // Beside the counts.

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

static uint64_t count_in_part(struct cpu_totals *totals, size_t event, uint64_t count) {
  if (count < totals->at_part_start[event]) totals->at_part_start[event] = 0;
  totals->last[event] = count;
  return count - totals->at_part_start[event];
}

static uint8_t *put_own_fields(uint8_t *out, const struct own_fields *own) {
  const uint64_t values[] = {own->wait_count, own->reason, own->queued_ns, own->length_ns,
                             own->awake_ns,   own->waker,  own->woken_tid, own->task_count};
  _Static_assert(COUNT_OF(values) == SAMPLE_LAST_OWN_FIELD - SAMPLE_WAIT_COUNT + 1,
                 "in their order");
  for (size_t i = 0; i < COUNT_OF(values); i++)
    if (i ? values[i] : own->has_count)
      out = wire_put_number(out, SAMPLE_WAIT_COUNT + i, values[i]);
  return out;
}

void packet_writer_write(struct packet_writer *writer, struct sample_head head,
                         const uint64_t *counts, size_t count, struct frame_stack stack,
                         const struct own_fields *own) {
  struct interned_output *output = writer->output;
  struct buffer *packet = &output->packet;
  bool is_written =
      packet_writer_totals(writer, head.cpu) && interned_output_begin(output, head.time_ns);
  if (is_written) {
    uint32_t iid = stack.depth ? interned_output_stack(output, stack.frames, stack.depth) : 0;
    wire_number(packet, PACKET_TIMESTAMP, head.time_ns);
    size_t start = wire_begin(packet, PACKET_PERF_SAMPLE);
    uint8_t *out = buffer_room(packet, (SAMPLE_MAX_FIELDS + count) * WIRE_MAX_FIELD_BYTES);
    if (out) {
      out = wire_put_number(out, SAMPLE_CPU, head.cpu);
      if (head.has_task) {
        out = wire_put_number(out, SAMPLE_PID, MAX(head.pid, 0));
        out = wire_put_number(out, SAMPLE_TID, MAX(head.tid, 0));
        out = wire_put_number(out, SAMPLE_CPU_MODE, head.cpu_mode);
      }
      if (iid) out = wire_put_number(out, SAMPLE_CALLSTACK, iid);
      for (size_t i = 0; i < count; i++)
        out = wire_put_number(out, i ? SAMPLE_FOLLOWER_COUNTS : SAMPLE_TIMEBASE_COUNT,
                              count_in_part(&writer->cpus.items[head.cpu], i, counts[i]));
      if (stack.end)
        out = wire_put_number(out, SAMPLE_UNWIND_ERROR,
                              unwind_errors[stack.end] ?: PB__UNWIND_ERROR__UNSUPPORTED);
      if (head.skip_reason) out = wire_put_number(out, SAMPLE_SKIP_REASON, head.skip_reason);
      if (own) out = put_own_fields(out, own);
      packet->size = out - packet->data;
    }
    wire_end(packet, start);
    is_written = interned_output_end(output);
  }
  if (head.skip_reason == PB__SKIP_REASON__OUT_OF_SCOPE) return;
  if (is_written && !head.skip_reason) {
    writer->totals->written++;
  } else {
    writer->totals->skipped++;
  }
}

struct cpu_totals *packet_writer_totals(struct packet_writer *writer, uint32_t cpu_number) {
  return VECTOR_RESERVE(&writer->cpus, cpu_number + (size_t)1) ? &writer->cpus.items[cpu_number]
                                                               : NULL;
}

void packet_writer_end_part(struct packet_writer *writer) {
  for (size_t i = 0; i < writer->cpus.capacity; i++) {
    struct cpu_totals *totals = &writer->cpus.items[i];
    memcpy(totals->at_part_start, totals->last, sizeof totals->last);
  }
}
