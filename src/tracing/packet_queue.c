#include "src/tracing/packet_queue.h"

#include "protos/trace.pb-c.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

// For what the queue adds to a packet, or puts before its items.
enum { FRAMING_BYTES = 4 * WIRE_MAX_FIELD_BYTES };

void packet_queue_deinit(struct packet_queue *queue) {
  buffer_deinit(&queue->bytes);
  for (int group = 0; group < ITEM_GROUP_COUNT; group++) buffer_deinit(&queue->items[group]);
  *queue = (struct packet_queue){0};
}

void packet_queue_settle(struct packet_queue *queue) {
  if (!queue->item_bytes) return;
  uint8_t fields[FRAMING_BYTES], header[WIRE_MAX_FIELD_BYTES];
  uint8_t *end = wire_put_number(fields, PACKET_SEQUENCE_ID, queue->items_sequence_id);
  end = wire_put_number(end, PACKET_SEQUENCE_FLAGS, PB__SEQUENCE_FLAG__NEEDS_STATE);
  size_t field_bytes = wire_put_header(end, PACKET_INTERNED_DATA, queue->item_bytes) - fields;
  size_t size = field_bytes + queue->item_bytes;
  size_t header_bytes = wire_put_header(header, TRACE_PACKET, size) - header;
  uint8_t *out = queue->bytes.data + queue->items_offset;
  memmove(out + header_bytes + size, out, queue->bytes.size - queue->items_offset);
  out = mempcpy(mempcpy(out, header, header_bytes), fields, field_bytes);
  for (struct buffer *items = queue->items; items < queue->items + ITEM_GROUP_COUNT; items++) {
    if (items->size) out = mempcpy(out, items->data, items->size);
    buffer_clear(items);
  }
  queue->bytes.size += header_bytes + size;
  queue->item_bytes = 0;
}

// False if the items must stay in their packet.
static bool gather(struct packet_queue *queue, struct cursor data, uint32_t sequence_id) {
  for (int group = 0; group < ITEM_GROUP_COUNT; group++)
    if (!buffer_room(&queue->items[group], data.left)) return false;
  if (sequence_id != queue->items_sequence_id) packet_queue_settle(queue);
  if (!queue->item_bytes) queue->items_offset = queue->bytes.size;
  queue->items_sequence_id = sequence_id;
  const uint8_t *start = data.at;
  for (struct wire_field item; wire_next(&data, &item); start = data.at) {
    enum item_group group = item.number == DATA_CALLSTACKS ? GROUP_OF_STACKS
                            : item.number == DATA_FRAMES   ? GROUP_OF_FRAMES
                                                           : GROUP_OF_STRINGS;
    buffer_append(&queue->items[group], start, data.at - start);
    queue->item_bytes += data.at - start;
  }
  return true;
}

bool packet_queue_add(struct packet_queue *queue, const uint8_t *packet, size_t size,
                      uint32_t sequence_id) {
  if (!buffer_room(&queue->bytes, queue->item_bytes + size + (size_t)3 * FRAMING_BYTES))
    return false;
  // The interned data lies from `cut` to `rest`.
  const uint8_t *end = packet + size, *cut = end, *rest = end, *start = packet;
  struct cursor fields = cursor_over(packet, size), data = {0};
  bool clears_state = false;
  for (struct wire_field field; wire_next(&fields, &field); start = fields.at) {
    clears_state |=
        field.number == PACKET_SEQUENCE_FLAGS && (field.value & PB__SEQUENCE_FLAG__STATE_CLEARED);
    if (field.number != PACKET_INTERNED_DATA) continue;
    data = field.bytes;
    cut = start;
    rest = fields.at;
  }
  if (clears_state) packet_queue_settle(queue);
  if (clears_state || !data.left || !gather(queue, data, sequence_id)) cut = rest = end;

  uint8_t trailer[WIRE_MAX_FIELD_BYTES];
  size_t trailer_bytes = wire_put_number(trailer, PACKET_SEQUENCE_ID, sequence_id) - trailer;
  uint8_t *out = wire_put_header(queue->bytes.data + queue->bytes.size, TRACE_PACKET,
                                 size - (rest - cut) + trailer_bytes);
  out = mempcpy(mempcpy(out, packet, cut - packet), rest, end - rest);
  queue->bytes.size = (uint8_t *)mempcpy(out, trailer, trailer_bytes) - queue->bytes.data;
  return true;
}
