#include "src/tracing/packet_queue.h"

#include "protos/trace.pb-c.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"
#include "test/unit/unit.h"

enum { SEQUENCES = 3, PACKETS = 3000, ITEMS_PER_PACKET = 3 };

// A packet brings items with consecutive iids, and its timestamp is the first of those.
static void add_packet(struct packet_queue *queue, uint64_t *seed, uint32_t sequence,
                       uint64_t first_item) {
  static const uint32_t kinds[] = {5, DATA_FRAMES, DATA_CALLSTACKS};
  AUTO_BUFFER struct buffer packet = {0};
  wire_number(
      &packet, PACKET_SEQUENCE_FLAGS,
      random_below(seed, 50) ? PB__SEQUENCE_FLAG__NEEDS_STATE : PB__SEQUENCE_FLAG__STATE_CLEARED);
  size_t data = wire_begin(&packet, PACKET_INTERNED_DATA);
  for (uint64_t item = first_item; item < first_item + ITEMS_PER_PACKET; item++) {
    size_t start = wire_begin(&packet, kinds[random_below(seed, COUNT_OF(kinds))]);
    wire_number(&packet, IID, item);
    wire_end(&packet, start);
  }
  wire_end(&packet, data);
  wire_number(&packet, PACKET_TIMESTAMP, first_item);
  assert_true(packet_queue_add(queue, packet.data, packet.size, sequence));
}

TEST(each_item_comes_before_its_packet_on_its_sequence_and_after_any_clear) {
  struct packet_queue queue = {0};
  uint64_t seed = 1;
  for (uint32_t i = 0, sequence = 1; i < PACKETS; i++) {
    if (!random_below(&seed, 20)) sequence = 1 + random_below(&seed, SEQUENCES);
    if (!random_below(&seed, 200)) packet_queue_settle(&queue);
    add_packet(&queue, &seed, sequence, 1 + (uint64_t)i * ITEMS_PER_PACKET);
  }
  packet_queue_settle(&queue);

  struct hash_map known[SEQUENCES + 1] = {0};
  uint64_t next_item = 1, with_items = 0;
  WIRE_EACH (packet, cursor_over(queue.bytes.data, queue.bytes.size)) {
    struct wire_field fields[PACKET_SEQUENCE_FLAGS + 1], iid[IID + 1];
    wire_collect(packet.bytes, fields, COUNT_OF(fields));
    assert_in_range(fields[PACKET_SEQUENCE_ID].value, 1, SEQUENCES);
    struct hash_map *items = &known[fields[PACKET_SEQUENCE_ID].value];
    if (fields[PACKET_SEQUENCE_FLAGS].value == PB__SEQUENCE_FLAG__STATE_CLEARED)
      hash_map_deinit(items);
    with_items += fields[PACKET_INTERNED_DATA].bytes.left > 0;
    WIRE_EACH (item, fields[PACKET_INTERNED_DATA].bytes) {
      wire_collect(item.bytes, iid, COUNT_OF(iid));
      assert_true(hash_map_put_id(items, iid[IID].value, 1));
    }
    if (!fields[PACKET_TIMESTAMP].value) continue;
    assert_int_equal(fields[PACKET_TIMESTAMP].value, next_item);
    for (int i = 0; i < ITEMS_PER_PACKET; i++) assert_true(hash_map_get_id(items, next_item++));
  }
  assert_int_equal(next_item, 1 + PACKETS * ITEMS_PER_PACKET);
  assert_in_range(with_items, 1, PACKETS / 5);
  for (size_t i = 0; i < COUNT_OF(known); i++) hash_map_deinit(&known[i]);
  packet_queue_deinit(&queue);
}
