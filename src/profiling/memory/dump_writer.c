#include "src/profiling/memory/dump_writer.h"

#include <math.h>

#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

enum {
  // A packet must fit the service's shared memory, so a dump is written in parts.
  SITES_PER_PART = 512,
  DEFINITION_BYTES_PER_PART = 32 * 1024,
  CLIENT_TIMED_OUT = 1,
};

#define STAND_IN_IID UINT32_MAX  // No string of the frame table has this id.

static struct frame_table *table_of(const struct dump_writer *writer) {
  return writer->notes->output->table;
}

void dump_writer_deinit(struct dump_writer *writer) {
  void *frame;
  HASH_MAP_EACH (frame, &writer->held_frames)
    frame_table_release(table_of(writer), (uintptr_t)frame);
  hash_map_deinit(&writer->held_frames);
  VECTOR_FREE(&writer->frames);
  buffer_deinit(&writer->fields);
}

static bool string_has(const struct frame_table *table, uint32_t id, const char *part) {
  const struct interned *string = frame_table_string(table, id);
  return memmem(string->bytes, string->size, part, strlen(part));
}

static bool is_standard_new(const struct frame_table *table, uint32_t id) {
  const struct frame *frame = frame_table_frame(table, id);
  uint32_t path = frame_table_mapping(table, frame->mapping)->path;
  return string_has(table, frame->name, "operator new") &&
         (string_has(table, path, "/libstdc++.so") || string_has(table, path, "/libc++"));
}

// A stack ends at the function that asked for memory. Its innermost frames are our library's, and
// perhaps the allocator's, and the C++ runtime's operator new may come before those.
static size_t depth_without_allocator(const struct frame_table *table, struct frame_stack stack) {
  uint32_t library = frame_table_frame(table, stack.frames[stack.depth - 1])->mapping;
  size_t depth = 1;
  while (depth < stack.depth && frame_table_frame(table, stack.frames[depth])->mapping != library)
    depth++;
  while (depth > 1 && is_standard_new(table, stack.frames[depth - 1])) depth--;
  return depth;
}

static bool may_wrap(const struct dump_writer *writer) {
  return writer->notes->output->writer->may_wrap;
}

// Keeps a stack's frames for later dumps, and has their lines looked up at the stop. False when out
// of memory.
static bool hold_frames(struct dump_writer *writer, const uint32_t *frames, size_t depth) {
  for (size_t i = 0; i < depth; i++) {
    if (hash_map_get(&writer->held_frames, frames[i])) continue;
    if (!hash_map_put_id(&writer->held_frames, frames[i], frames[i])) return false;
    interner_retain(&table_of(writer)->frames, frames[i]);
    if (writer->notes->output->on_frame)
      writer->notes->output->on_frame(writer->notes->output, frames[i]);
  }
  return true;
}

// Whether the trace processor takes an interned definition of this stack and a dump's own for the
// same stack, and so does not count it twice. Only the dump's has a stand-in for a missing build
// id.
static bool matches_interned(const struct dump_writer *writer, const uint32_t *frames,
                             size_t depth) {
  const struct frame_table *table = table_of(writer);
  for (size_t i = 0; i < depth; i++) {
    if (!frame_table_mapping(table, frame_table_frame(table, frames[i])->mapping)->build_id)
      return false;
  }
  return true;
}

// The importer keeps a stack's totals under its iid alone, so no two processes share one.
static bool add_site(struct dump_writer *writer, struct heap_site *site, const uint32_t *frames,
                     size_t depth) {
  struct interned_output *output = writer->notes->output;
  if (may_wrap(writer) && !hold_frames(writer, frames, depth)) return false;
  // Interning keeps the dumps of changes small. Those that stand alone have no use for it.
  site->is_interned = !may_wrap(writer) ||
                      (writer->config->dump_interval_ms && matches_interned(writer, frames, depth));
  if (site->is_interned) {
    if (!interned_output_begin(output, 0)) return false;
    interned_output_define_stack(output, writer->last_iid + 1, frames, depth);
    if (!interned_output_end(output)) return false;
  }
  site->iid = ++writer->last_iid;
  site->has_changed = true;  // The importer wants a sample for each frame that gets a late name.
  return true;
}

bool dump_writer_count(struct dump_writer *writer, const struct heap_entry *entry,
                       struct frame_stack stack) {
  struct heap_target *target = entry->target;
  if (!stack.depth) return false;
  size_t depth = depth_without_allocator(table_of(writer), stack);
  if (entry->size == HEAP_SIZE_OF_REGION) depth = MIN(depth + 1, stack.depth);  // It keeps `mmap`.
  target->unseen.has_malloc_samples |= entry->size != HEAP_SIZE_OF_REGION;
  target->usage.interval_bytes = writer->config->interval_bytes;
  target->usage.keeps_nodes = may_wrap(writer);
  struct heap_site *site = heap_usage_allocate(&target->usage, stack.frames, depth, entry->sequence,
                                               entry->size, entry->thinning);
  if (!site) return false;
  target->samples++;
  target->unfinished_stacks += stack.end != STACK_WHOLE;
  return site->iid || add_site(writer, site, stack.frames, depth);
}

// An item's iid is its id in the frame table. True only the first time in a dump.
static bool is_new(struct dump_writer *writer, uint32_t field, uint32_t id) {
  uint64_t key = (uint64_t)field << 32 | id;
  if (hash_map_get(&writer->defined, key)) return false;
  writer->fields.failed |= !hash_map_put(&writer->defined, key, writer);
  return true;
}

static void define_text(struct dump_writer *writer, uint32_t iid, const void *text, size_t size) {
  if (!is_new(writer, HEAP_PACKET_STRINGS, iid)) return;
  size_t start = wire_begin(&writer->fields, HEAP_PACKET_STRINGS);
  wire_number(&writer->fields, IID, iid);
  wire_bytes(&writer->fields, STRING_TEXT, text, size);
  wire_end(&writer->fields, start);
}

static void define_string(struct dump_writer *writer, uint32_t id) {
  const struct interned *string = frame_table_string(table_of(writer), id);
  define_text(writer, id, string->bytes, string->size);
}

static void define_mapping(struct dump_writer *writer, uint32_t id) {
  if (!is_new(writer, HEAP_PACKET_MAPPINGS, id)) return;
  const struct frame_mapping *mapping = frame_table_mapping(table_of(writer), id);
  define_string(writer, mapping->path);
  if (mapping->build_id) {
    define_string(writer, mapping->build_id);
  } else {
    define_text(writer, STAND_IN_IID, STAND_IN_BUILD_ID, strlen(STAND_IN_BUILD_ID));
  }
  size_t start = wire_begin(&writer->fields, HEAP_PACKET_MAPPINGS);
  wire_number(&writer->fields, IID, id);
  wire_number(&writer->fields, MAPPING_BUILD_ID, mapping->build_id ?: STAND_IN_IID);
  wire_number(&writer->fields, MAPPING_PATH, mapping->path);
  wire_end(&writer->fields, start);
}

static void define_frame(struct dump_writer *writer, uint32_t id) {
  if (!is_new(writer, HEAP_PACKET_FRAMES, id)) return;
  const struct frame *frame = frame_table_frame(table_of(writer), id);
  define_mapping(writer, frame->mapping);
  define_string(writer, frame->name);
  if (frame->file) define_string(writer, frame->file);
  size_t start = wire_begin(&writer->fields, HEAP_PACKET_FRAMES);
  wire_number(&writer->fields, IID, id);
  interned_output_put_frame(&writer->fields, frame, frame->name, frame->mapping, frame->file);
  wire_end(&writer->fields, start);
}

static void define_stack(struct dump_writer *writer, const struct heap_usage *usage,
                         const struct heap_site *site) {
  writer->frames.count = 0;
  for (uint32_t id = site->node; id; id = usage->nodes.items[id - 1].parent) {
    define_frame(writer, usage->nodes.items[id - 1].frame);
    writer->fields.failed |= !VECTOR_PUSH(&writer->frames, usage->nodes.items[id - 1].frame);
  }
  size_t start = wire_begin(&writer->fields, HEAP_PACKET_CALLSTACKS);
  wire_number(&writer->fields, IID, site->iid);
  for (size_t i = writer->frames.count; i--;)
    wire_number(&writer->fields, CALLSTACK_FRAMES, writer->frames.items[i]);
  wire_end(&writer->fields, start);
}

static Pb__HeapSample sample_of(const struct dump_writer *writer, const struct heap_usage *usage,
                                const struct heap_site *site) {
  Pb__HeapSample sample = PB__HEAP_SAMPLE__INIT;
  WIRE_SET(sample, callstack_iid, site->iid);
  if (writer->config->dumps_at_peak) {
    WIRE_SET(sample, peak_bytes, heap_usage_at_peak(usage, site).bytes);
    WIRE_SET(sample, peak_blocks, heap_usage_at_peak(usage, site).blocks);
    WIRE_SET(sample, true_allocations, llround(heap_usage_at_peak(usage, site).true_blocks));
  } else {
    WIRE_SET(sample, allocated_bytes, site->allocated.bytes);
    WIRE_SET(sample, freed_bytes, site->freed.bytes);
    WIRE_SET(sample, allocations, site->allocated.blocks);
    WIRE_SET(sample, frees, site->freed.blocks);
    WIRE_SET(sample, true_allocations, llround(site->allocated.true_blocks));
    WIRE_SET(sample, true_frees, llround(site->freed.true_blocks));
    WIRE_SET(sample, temporary_allocations, llround(site->temporary_blocks));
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
      [ENDED_BY_SANDBOX] =
          "ends early: it installed a seccomp filter that may kill it for our calls; turn that "
          "sandbox off",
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

// A dump that is being written.
struct dump {
  struct dump_writer *writer;
  const struct heap_target *target;
  bool stands_alone;
  Pb__HeapDump message;
  Pb__HeapSample samples[SITES_PER_PART];
  Pb__HeapSample *list[SITES_PER_PART];
};

// A part has the definitions that wait, and with `has_samples` the samples that do.
static void write_part(struct dump *dump, bool has_samples, bool is_continued) {
  struct interned_output *output = dump->writer->notes->output;
  struct buffer *fields = &dump->writer->fields;
  Pb__HeapPacket part = PB__HEAP_PACKET__INIT;
  part.dumps = &(Pb__HeapDump *){&dump->message};
  part.n_dumps = has_samples;
  WIRE_SET(part, is_continued, is_continued);
  WIRE_SET(part, index, dump->writer->packet_count++);
  wire_pack(fields, &part.base);
  // Readers skip a dump of changes after a loss, when it would pass for the whole heap.
  Pb__TracePacket header = trace_packet_now();
  if (!dump->stands_alone) WIRE_SET(header, sequence_flags, PB__SEQUENCE_FLAG__NEEDS_STATE);
  AUTO_BUFFER struct buffer packet = {0};
  wire_pack(&packet, &header.base);
  wire_bytes(&packet, PACKET_HEAP, fields->data, fields->size);
  if (!fields->failed && !packet.failed)
    interned_output_write_plain(output, packet.data, packet.size);
  output->writer->commit(output->writer);
  buffer_clear(fields);
  dump->message.n_samples = 0;
}

static bool lists(const struct dump *dump, const struct heap_site *site) {
  return site->iid && (dump->stands_alone || site->has_changed);
}

// The mappings come first, so a dump whose start is overwritten has no stack at all.
static void write_definitions(struct dump *dump) {
  struct dump_writer *writer = dump->writer;
  const struct heap_usage *usage = &dump->target->usage;
  if (dump->stands_alone) {
    VECTOR_EACH (node, &usage->nodes) {
      if (hash_map_get(&writer->held_frames, node->frame))
        define_mapping(writer, frame_table_frame(table_of(writer), node->frame)->mapping);
    }
  }
  VECTOR_EACH (site, &usage->sites) {
    if (!lists(dump, site) || (site->is_interned && !dump->stands_alone)) continue;
    if (writer->fields.size >= DEFINITION_BYTES_PER_PART) write_part(dump, false, true);
    define_stack(writer, usage, site);
  }
  hash_map_deinit(&writer->defined);  // Readers forget the definitions at the end of a dump.
}

static void write_dump(struct dump_writer *writer, const struct heap_target *target,
                       uint64_t time_ns, enum dump_kind kind) {
  struct interned_output *output = writer->notes->output;
  if (target->name_packet.size)
    interned_output_write_plain(output, target->name_packet.data, target->name_packet.size);
  struct dump dump = {writer, target, .stands_alone = kind != DUMP_CHANGES && may_wrap(writer),
                      .message = PB__HEAP_DUMP__INIT};
  Pb__HeapDump *message = &dump.message;
  message->samples = dump.list;
  message->heap_name = "libc.malloc";
  WIRE_SET(*message, pid, target->pid);
  WIRE_SET(*message, is_from_startup, target->is_from_startup);
  WIRE_SET(*message, interval_bytes, writer->config->interval_bytes);
  WIRE_SET(*message, configured_interval_bytes, writer->config->interval_bytes);
  WIRE_SET(*message, start_ns, target->dumped_at_ns);
  WIRE_SET(*message, end_ns, time_ns);
  // Running out of memory can restart interning. Stacks defined after that would count twice.
  if (!target->restarts_at_first_dump || target->restarts_at_first_dump == output->restarts)
    write_definitions(&dump);
  VECTOR_EACH (site, &target->usage.sites) {
    if (!lists(&dump, site)) continue;
    if (message->n_samples == SITES_PER_PART) write_part(&dump, true, true);
    dump.samples[message->n_samples] = sample_of(writer, &target->usage, site);
    dump.list[message->n_samples] = &dump.samples[message->n_samples];
    message->n_samples++;
  }
  // The importer adds these up over all parts, so only the very last has them.
  Pb__HeapStatistics statistics = PB__HEAP_STATISTICS__INIT;
  if (kind == DUMP_LAST) {
    WIRE_SET(statistics, samples, target->samples);
    WIRE_SET(statistics, unfinished_stacks, target->unfinished_stacks);
    WIRE_SET(statistics, mapping_reads, target->mapping_reads);
    message->statistics = &statistics;
    describe_ending(writer, target, message);
  }
  write_part(&dump, true, false);
}

void dump_writer_dump(struct dump_writer *writer, struct heap_target *target, uint64_t time_ns,
                      enum dump_kind kind) {
  write_dump(writer, target, time_ns, kind);
  target->dumped_at_ns = time_ns;
  target->restarts_at_first_dump =
      target->restarts_at_first_dump ?: writer->notes->output->restarts;
  VECTOR_EACH (site, &target->usage.sites) site->has_changed = false;
}

void dump_writer_draft(struct dump_writer *writer, struct heap_target *first, uint64_t time_ns) {
  uint64_t packet_count = writer->packet_count;
  for (struct heap_target *target = first; target; target = LIST_NEXT(target, link)) {
    // With no sample yet, the sequence's first packet might become part of the draft.
    if (target->samples) write_dump(writer, target, time_ns, DUMP_CHANGES);
  }
  writer->packet_count = packet_count;
}
