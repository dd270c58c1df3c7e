// The packets that wait to be written to a file. The queue takes the interned items out of
// consecutive packets of a sequence, and puts them by kind into one packet before those. Like items
// that lie together compress much better. All zeros is an empty queue.
#pragma once

#include "src/base/buffer.h"

enum item_group { GROUP_OF_STRINGS, GROUP_OF_FRAMES, GROUP_OF_STACKS, ITEM_GROUP_COUNT };

struct packet_queue {
  struct buffer bytes;  // Part of a trace. It always has room for the gathered items too.
  struct buffer items[ITEM_GROUP_COUNT];
  size_t item_bytes;
  size_t items_offset;  // Where in `bytes` they belong.
  uint32_t items_sequence_id;
};

void packet_queue_deinit(struct packet_queue *queue);

// Adds an encoded TracePacket and its sequence's id. False when out of memory, and then nothing is
// added.
bool packet_queue_add(struct packet_queue *queue, const uint8_t *packet, size_t size,
                      uint32_t sequence_id);

// Puts the gathered items into `bytes`, which may only then be read or changed.
void packet_queue_settle(struct packet_queue *queue);
