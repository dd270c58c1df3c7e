#include "src/profiling/common/interned_output.h"

#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

static const uint8_t data_fields[INTERNED_KIND_COUNT] = {
    [INTERNED_NAME] = 5,     [INTERNED_PATH] = 17, [INTERNED_BUILD_ID] = 16,
    [INTERNED_MAPPING] = 19, [INTERNED_FRAME] = 6, [INTERNED_SOURCE] = 18,
};

enum {
  DROPPED_FOR_LACK_OF_ROOM = 257,  // The flags "data was lost" and "the shared buffer was full".
  // Bounds on the memory of a sequence that nothing else restarts: 16 and about 30 MiB.
  MAX_STACKS = 500 * 1000,
  MAX_SENT_FRAMES = 250 * 1000,
};

static void forget_sent(struct interned_output *output) {
  VECTOR_EACH (id, &output->sent[INTERNED_FRAME].ids) frame_table_release(output->table, *id);
  for (struct sent_items *sent = output->sent; sent < output->sent + INTERNED_KIND_COUNT; sent++) {
    VECTOR_EACH (id, &sent->ids) sent->iids.items[*id] = 0;
    sent->ids.count = 0;
  }
  stack_ids_deinit(&output->stacks);
  output->frames_seen = 0;
}

void interned_output_deinit(struct interned_output *output) {
  forget_sent(output);
  for (int kind = 0; kind < INTERNED_KIND_COUNT; kind++) {
    VECTOR_FREE(&output->sent[kind].iids);
    VECTOR_FREE(&output->sent[kind].ids);
  }
  buffer_deinit(&output->defaults);
  buffer_deinit(&output->labels);
  buffer_deinit(&output->packet);
}

static bool note_drop(struct interned_output *output) {
  output->is_started = false;
  output->has_dropped = true;
  return false;
}

static bool write_bytes(struct interned_output *output, const uint8_t *packet, size_t size) {
  output->bytes_since_restart += size;
  return output->writer->write(output->writer, packet, size) || note_drop(output);
}

static bool write_packet(struct interned_output *output) {
  if (output->packet.failed) return note_drop(output);
  return write_bytes(output, output->packet.data, output->packet.size);
}

static bool restart(struct interned_output *output, uint64_t time_ns) {
  Pb__TracePacket packet = trace_packet_now();
  WIRE_SET(packet, sequence_flags, PB__SEQUENCE_FLAG__STATE_CLEARED);
  if (output->restarts == output->restarts_before_sequence)
    WIRE_SET(packet, first_packet_on_sequence, true);
  if (output->has_dropped) WIRE_SET(packet, previous_packet_dropped, DROPPED_FOR_LACK_OF_ROOM);
  buffer_clear(&output->packet);
  wire_pack(&output->packet, &packet.base);
  if (output->defaults.size)
    wire_bytes(&output->packet, PACKET_DEFAULTS, output->defaults.data, output->defaults.size);
  if (!output->labels.failed)
    buffer_append(&output->packet, output->labels.data, output->labels.size);
  if (!write_packet(output)) return false;
  forget_sent(output);
  output->restarts++;
  output->is_started = true;
  output->has_dropped = false;
  output->bytes_since_restart = 0;
  output->restarted_at_ns = time_ns;
  return true;
}

static bool is_restart_due(struct interned_output *output, uint64_t time_ns) {
  if (output->keeps_state) return !output->is_started;
  if (!output->restarted_at_ns) output->restarted_at_ns = time_ns;
  return !output->is_started || output->stacks.count > MAX_STACKS ||
         output->sent[INTERNED_FRAME].ids.count > MAX_SENT_FRAMES ||
         (output->restart_bytes && output->bytes_since_restart >= output->restart_bytes) ||
         (output->restart_ns && time_ns >= output->restarted_at_ns + output->restart_ns);
}

bool interned_output_begin(struct interned_output *output, uint64_t time_ns) {
  if (UNLIKELY(is_restart_due(output, time_ns)) && !restart(output, time_ns)) {
    output->dropped++;
    return false;
  }
  buffer_clear(&output->packet);
  wire_number(&output->packet, PACKET_SEQUENCE_FLAGS, PB__SEQUENCE_FLAG__NEEDS_STATE);
  return true;
}

bool interned_output_end(struct interned_output *output) {
  if (!write_packet(output)) {
    output->dropped++;
    return false;
  }
  const struct sent_items *frames = &output->sent[INTERNED_FRAME];
  while (output->on_frame && output->frames_seen < frames->ids.count)
    output->on_frame(output, frames->ids.items[output->frames_seen++]);
  return true;
}

bool interned_output_write_plain(struct interned_output *output, const uint8_t *packet,
                                 size_t size) {
  return (output->is_started || restart(output, 0)) && write_bytes(output, packet, size);
}

bool interned_output_write_message(struct interned_output *output, const Pb__TracePacket *packet) {
  AUTO_BUFFER struct buffer bytes = {0};
  return wire_pack(&bytes, &packet->base) &&
         interned_output_write_plain(output, bytes.data, bytes.size);
}

void interned_output_clear(struct interned_output *output) {
  output->is_started = false;
  output->restart_bytes = output->restart_ns = 0;
}

void interned_output_start_sequence(struct interned_output *output) {
  output->restarts_before_sequence = output->restarts;
  output->is_started = false;
  interned_output_begin(output, 0);
}

static uint32_t iid_of(const struct interned_output *output, enum interned_kind kind, uint32_t id) {
  const struct sent_items *sent = &output->sent[kind];
  return id < sent->iids.capacity ? sent->iids.items[id] : 0;
}

// Gives the item its iid and opens its message. Pass the result to end_item.
static size_t begin_item(struct interned_output *output, enum interned_kind kind, uint32_t id) {
  struct sent_items *sent = &output->sent[kind];
  if (VECTOR_RESERVE(&sent->iids, id + (size_t)1) && VECTOR_PUSH(&sent->ids, id)) {
    sent->iids.items[id] = sent->ids.count;
    if (kind == INTERNED_FRAME) interner_retain(&output->table->frames, id);
  } else {
    output->packet.failed = true;
  }
  return wire_begin(&output->packet, data_fields[kind]);
}

// The order of an item's fields is the one that compresses best, which has the iid last.
static void end_item(struct interned_output *output, enum interned_kind kind, size_t start) {
  wire_number(&output->packet, IID, output->sent[kind].ids.count);
  wire_end(&output->packet, start);
}

static uint32_t send_string(struct interned_output *output, enum interned_kind kind, uint32_t id) {
  if (id && !iid_of(output, kind, id)) {
    const struct interned *string = frame_table_string(output->table, id);
    size_t start = begin_item(output, kind, id);
    wire_bytes(&output->packet, STRING_TEXT, string->bytes, string->size);
    end_item(output, kind, start);
  }
  return iid_of(output, kind, id);
}

static uint32_t send_mapping(struct interned_output *output, uint32_t id) {
  if (!iid_of(output, INTERNED_MAPPING, id)) {
    const struct frame_mapping *mapping = frame_table_mapping(output->table, id);
    uint32_t path = send_string(output, INTERNED_PATH, mapping->path);
    uint32_t build_id = send_string(output, INTERNED_BUILD_ID, mapping->build_id);
    size_t start = begin_item(output, INTERNED_MAPPING, id);
    if (build_id) wire_number(&output->packet, MAPPING_BUILD_ID, build_id);
    wire_number(&output->packet, MAPPING_PATH, path);
    if (mapping->code.size) {
      wire_number(&output->packet, MAPPING_CODE_ADDRESS, mapping->code.address);
      wire_number(&output->packet, MAPPING_CODE_BYTES, mapping->code.size);
      wire_number(&output->packet, MAPPING_CODE_OFFSET, mapping->code.offset);
    }
    end_item(output, INTERNED_MAPPING, start);
  }
  return iid_of(output, INTERNED_MAPPING, id);
}

void interned_output_put_frame(struct buffer *out, const struct frame *frame, uint32_t name,
                               uint32_t mapping, uint32_t file) {
  wire_number(out, FRAME_MAPPING, mapping);
  wire_number(out, FRAME_REL_PC, frame->address);
  wire_number(out, FRAME_NAME, name);
  if (file) wire_number(out, FRAME_FILE, file);
  if (frame->line) wire_number(out, FRAME_LINE, frame->line);
  if (frame->role) wire_number(out, FRAME_KIND, frame->role);
  if (frame->function_offset_plus_one)
    wire_number(out, FRAME_FUNCTION_OFFSET, frame->function_offset_plus_one - 1);
}

static void send_frame(struct interned_output *output, uint32_t id) {
  const struct frame *frame = frame_table_frame(output->table, id);
  uint32_t mapping = send_mapping(output, frame->mapping);
  uint32_t name = send_string(output, INTERNED_NAME, frame->name);
  uint32_t file = send_string(output, INTERNED_SOURCE, frame->file);
  size_t start = begin_item(output, INTERNED_FRAME, id);
  interned_output_put_frame(&output->packet, frame, name, mapping, file);
  end_item(output, INTERNED_FRAME, start);
}

void interned_output_define_stack(struct interned_output *output, uint64_t iid,
                                  const uint32_t *frames, size_t depth) {
  struct buffer *packet = &output->packet;
  size_t data = wire_begin(packet, PACKET_INTERNED_DATA);
  for (size_t i = 0; i < depth; i++)
    if (UNLIKELY(!iid_of(output, INTERNED_FRAME, frames[i]))) send_frame(output, frames[i]);
  size_t stack = wire_begin(packet, DATA_CALLSTACKS);
  uint8_t *out = buffer_room(packet, (depth + 1) * WIRE_MAX_FIELD_BYTES);
  if (!out || packet->failed) return;
  const uint32_t *iids = output->sent[INTERNED_FRAME].iids.items;
  for (size_t i = 0; i < depth; i++) out = wire_put_number(out, CALLSTACK_FRAMES, iids[frames[i]]);
  packet->size = wire_put_number(out, IID, iid) - packet->data;
  wire_end(packet, stack);
  wire_end(packet, data);
}

uint32_t interned_output_stack(struct interned_output *output, const uint32_t *frames,
                               size_t depth) {
  bool is_new = false;
  uint32_t iid = stack_ids_add(&output->stacks, frames, depth, &is_new);
  if (iid && is_new) interned_output_define_stack(output, iid, frames, depth);
  output->packet.failed |= !iid;
  return iid;
}
