#include "src/profiling/memory/dump_writer.h"

#include "src/tracing/wire.h"

enum { SITES_PER_PACKET = 512, CLIENT_TIMED_OUT = 1 };

// The innermost frame is the library's. What it has called is the allocator's business.
static size_t depth_without_library(const struct frame_table *table, struct frame_stack stack) {
  uint32_t library = frame_table_frame(table, stack.frames[stack.depth - 1])->mapping;
  size_t depth = 1;
  while (depth < stack.depth && frame_table_frame(table, stack.frames[depth])->mapping != library)
    depth++;
  return depth;
}

bool dump_writer_count(struct dump_writer *writer, const struct heap_entry *entry,
                       struct frame_stack stack) {
  struct interned_output *output = writer->notes->output;
  struct heap_target *target = entry->target;
  if (!stack.depth) return false;
  size_t depth = depth_without_library(output->table, stack);
  struct heap_site *site =
      heap_usage_allocate(&target->usage, stack.frames, depth, entry->sequence,
                          heap_usage_weigh(entry->size, writer->config->interval_bytes));
  if (!site) return false;
  target->samples++;
  target->unfinished += stack.end != STACK_WHOLE;
  if (site->iid) return true;
  // The importer keeps a stack's totals under its iid alone, so no two processes share one.
  if (!interned_output_begin(output, 0)) return false;
  interned_output_define_stack(output, ++writer->last_iid, stack.frames, depth);
  if (interned_output_end(output)) site->iid = writer->last_iid;
  return site->iid;
}

static Pb__HeapSample sample_of(const struct dump_writer *writer, const struct heap_usage *usage,
                                const struct heap_site *site) {
  Pb__HeapSample sample = PB__HEAP_SAMPLE__INIT;
  WIRE_SET(sample, callstack_iid, site->iid);
  if (writer->config->message->dump_at_max) {
    WIRE_SET(sample, peak_bytes, heap_usage_at_peak(usage, site).bytes);
    WIRE_SET(sample, peak_blocks, heap_usage_at_peak(usage, site).blocks);
  } else {
    WIRE_SET(sample, allocated_bytes, site->allocated.bytes);
    WIRE_SET(sample, freed_bytes, site->freed.bytes);
    WIRE_SET(sample, allocations, site->allocated.blocks);
    WIRE_SET(sample, frees, site->freed.blocks);
  }
  return sample;
}

static void describe_ending(struct dump_writer *writer, const struct heap_target *target,
                            Pb__HeapDump *dump) {
  static const char *const losses[ENDING_COUNT] = {
      [ENDED_BY_OVERRUN] =
          "ends early: its ring overflowed; set block_client, or raise shmem_size_bytes or "
          "sampling_interval_bytes",
      [ENDED_BY_TIMEOUT] =
          "ends early: it waited too long for room in its ring; raise block_client_timeout_us or "
          "sampling_interval_bytes",
      [ENDED_BY_CLIENT_MEMORY] =
          "ends early: it could not map the memory that profiling takes; raise its ulimit -v, or "
          "lower shmem_size_bytes",
      [ENDED_BY_CORRUPTION] =
          "ends early: its ring holds something that the library did not write; look for stray "
          "writes in the program",
      [ENDED_BY_LIMIT] =
          "ends early: it has more sampled blocks or stacks than we can hold; raise "
          "sampling_interval_bytes",
      [ENDED_BY_DEADLINE] =
          "ends early: the unwinder was still busy at the stop; raise data_source_stop_timeout_ms "
          "or sampling_interval_bytes",
      [ENDED_BY_OTHER_SESSION] = "is empty: another session is profiling it; stop that one first",
  };
  enum heap_ending ending = target->ending;
  if (losses[ending])
    trace_notes_say(writer->notes, "the heap profile of process %d %s", target->pid,
                    losses[ending]);
  WIRE_SET(*dump, is_disconnected, ending != ENDED_BY_STOP && ending != ENDED_BY_OTHER_SESSION);
  WIRE_SET(*dump, has_overrun, ending >= ENDED_BY_OVERRUN && ending <= ENDED_BY_CLIENT_MEMORY);
  WIRE_SET(*dump, is_corrupted, ending == ENDED_BY_CORRUPTION);
  WIRE_SET(*dump, has_hit_guardrail, ending >= ENDED_BY_LIMIT && ending <= ENDED_BY_DEADLINE);
  WIRE_SET(*dump, is_rejected, ending == ENDED_BY_OTHER_SESSION);
  if (ending == ENDED_BY_TIMEOUT) WIRE_SET(*dump, client_error, CLIENT_TIMED_OUT);
}

static void write_part(struct dump_writer *writer, Pb__HeapDump *dump, bool is_continued) {
  struct interned_output *output = writer->notes->output;
  Pb__HeapPacket part = PB__HEAP_PACKET__INIT;
  part.dumps = &dump;
  part.n_dumps = 1;
  WIRE_SET(part, is_continued, is_continued);
  WIRE_SET(part, index, writer->packet_count++);
  Pb__TracePacket packet = trace_packet_now();
  packet.heap_packet = &part;
  if (!interned_output_begin(output, 0)) return;
  wire_pack(&output->packet, &packet.base);
  interned_output_end(output);
  output->writer->commit(output->writer);
  dump->n_samples = 0;
}

void dump_writer_dump(struct dump_writer *writer, struct heap_target *target, uint64_t time_ns,
                      bool is_last) {
  Pb__HeapSample samples[SITES_PER_PACKET], *list[SITES_PER_PACKET];
  if (target->name_packet.size)
    interned_output_write_plain(writer->notes->output, target->name_packet.data,
                                target->name_packet.size);
  Pb__HeapDump dump = PB__HEAP_DUMP__INIT;
  dump.samples = list;
  dump.heap_name = "libc.malloc";
  WIRE_SET(dump, pid, target->pid);
  WIRE_SET(dump, is_from_startup, target->is_from_startup);
  WIRE_SET(dump, interval_bytes, writer->config->interval_bytes);
  WIRE_SET(dump, configured_interval_bytes, writer->config->interval_bytes);
  WIRE_SET(dump, start_ns, target->dumped_at_ns);
  WIRE_SET(dump, end_ns, target->dumped_at_ns = time_ns);
  VECTOR_EACH (site, &target->usage.sites) {
    if (!site->has_changed || !site->iid) continue;
    site->has_changed = false;
    if (dump.n_samples == SITES_PER_PACKET) write_part(writer, &dump, true);
    samples[dump.n_samples] = sample_of(writer, &target->usage, site);
    list[dump.n_samples] = &samples[dump.n_samples];
    dump.n_samples++;
  }
  // The importer adds these up over all parts, so only the very last has them.
  Pb__HeapStatistics statistics = PB__HEAP_STATISTICS__INIT;
  if (is_last) {
    WIRE_SET(statistics, samples, target->samples);
    WIRE_SET(statistics, unfinished_stacks, target->unfinished);
    WIRE_SET(statistics, mapping_reads, target->mapping_reads);
    dump.statistics = &statistics;
    describe_ending(writer, target, &dump);
  }
  write_part(writer, &dump, false);
}
