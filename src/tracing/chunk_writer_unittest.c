#include "src/tracing/chunk_writer.h"

#include "src/base/buffer.h"
#include "src/base/cursor.h"
#include "test/unit/unit.h"

// Joins fragments as the service does, and frees pages only when told to.
struct service {
  struct chunk_sink sink;
  struct shared_memory memory;
  struct shared_page *held[16];
  size_t held_count;
  uint32_t next_chunk;
  bool is_mid_packet;
  int scraped_count;       // The fragments that a scrape of the open chunk has taken.
  struct buffer received;  // Each packet is followed by a zero.
};

static void add(struct chunk_sink *sink, struct shared_page *page, uint32_t target_buffer) {
  struct service *service = CONTAINER_OF(sink, struct service, sink);
  assert_int_equal(target_buffer, 3);
  assert_int_equal(page->chunk_id, service->next_chunk++);
  assert_int_equal(service->is_mid_packet, !!(page->count_and_flags & CHUNK_STARTS_MID_PACKET));
  service->is_mid_packet = page->count_and_flags & CHUNK_ENDS_MID_PACKET;
  struct cursor in = cursor_over(page->fragments, service->memory.page_bytes - sizeof *page);
  for (int left = page->count_and_flags & CHUNK_MAX_FRAGMENTS; left--;) {
    uint64_t size = cursor_varint(&in);
    const void *bytes = cursor_take(&in, size);
    assert_present(bytes);
    buffer_append(&service->received, bytes, size);
    buffer_append(&service->received, "", size && (left || !service->is_mid_packet));
  }
  assert_true((page->count_and_flags & CHUNK_MAX_FRAGMENTS) > service->scraped_count);
  service->scraped_count = 0;
  service->held[service->held_count++] = page;
}

static void commit(struct chunk_sink *sink UNUSED) {}
static bool is_congested(struct chunk_sink *sink UNUSED) { return false; }

TEST(packets_arrive_whole_or_not_at_all) {
  struct service service = {.sink = {&service.memory, add, commit, is_congested}};
  struct chunk_writer chunks;
  struct error error;
  assert_true(shared_memory_init(&service.memory, -1, 64 * KIB, 4 * KIB, &error));
  chunk_writer_init(&chunks, &service.sink, 1, 3);
  AUTO_BUFFER struct buffer sent = {0};
  uint8_t packet[20000];
  size_t dropped = 0;
  for (uint64_t seed = 2, step = 0; step < 8000; step++) {
    size_t size = 1 + random_below(&seed, step < 3000              ? 1
                                          : random_below(&seed, 8) ? 300
                                                                   : sizeof packet);
    memset(packet, 1 + (int)(step % 255), size);
    if (chunks.writer.write(&chunks.writer, packet, size)) {
      buffer_append(&sent, packet, size);
      buffer_append(&sent, "", 1);
    } else {
      dropped++;
    }
    if (chunks.page)
      service.scraped_count = (chunks.page->count_and_flags & CHUNK_MAX_FRAGMENTS) - 1;
    if (random_below(&seed, 50)) continue;
    while (service.held_count) shared_memory_free(service.held[--service.held_count]);
  }
  chunks.writer.flush(&chunks.writer);
  assert_in_range(dropped, 100, 4000);
  assert_int_equal(service.received.size, sent.size);
  assert_memory_equal(service.received.data, sent.data, sent.size);
  buffer_deinit(&service.received);
  shared_memory_deinit(&service.memory);
}
