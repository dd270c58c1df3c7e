#include "src/profiling/memory/ring_reader.h"

#include <sys/mman.h>

#include "src/profiling/memory/client/ring_writer.h"
#include "test/unit/unit.h"

enum { RING_BYTES = 8192 };

static struct ring_reader activate(struct heap_control *control, uint32_t generation) {
  control->ring_bytes = RING_BYTES;
  control->tail = 0;
  control->generation = generation;
  return (struct ring_reader){control, (uint8_t *)control + HEAP_RING_OFFSET, RING_BYTES,
                              .generation = generation};
}

static struct ring_reader connect_ends(struct ring_writer *writer) {
  AUTO_CLOSE int file = memfd_create("test", 0);
  assert_int_equal(ftruncate(file, HEAP_RING_OFFSET + RING_BYTES), 0);
  struct ring_reader reader = activate(
      mmap(NULL, HEAP_RING_OFFSET + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 1);
  ring_writer_start(writer, reader.control, 1);
  return reader;
}

// Returns the sum of their values.
static uint64_t read_all(struct ring_reader *reader) {
  uint64_t sum = 0;
  ring_reader_begin_pass(reader);
  for (struct heap_record record; ring_reader_peek(reader, &record);
       ring_reader_advance(reader, &record))
    sum += record.value;
  ring_reader_end_pass(reader);
  return sum;
}

TEST(records_of_any_size_go_round) {
  struct ring_writer writer = {0};
  struct ring_reader reader = connect_ends(&writer);
  for (uint64_t value = 1, seed = 1; value < 2000; value++) {
    uint32_t bytes = random_below(&seed, RING_BYTES / 2 - sizeof(struct heap_record));
    assert_non_null(ring_writer_reserve(&writer, bytes));
    ring_writer_send(&writer, (struct heap_record){HEAP_MAPPING, bytes, .value = value});
    assert_int_equal(read_all(&reader), value);
  }
}

TEST(late_records_of_an_older_generation_are_dropped) {
  struct ring_writer writer = {0};
  struct ring_reader reader = connect_ends(&writer);
  assert_non_null(ring_writer_reserve(&writer, 0));
  reader = activate(reader.control, 2);
  ring_writer_send(&writer, (struct heap_record){HEAP_FREE, .value = 100});
  assert_int_equal(read_all(&reader), 0);

  ring_writer_start(&writer, reader.control, 2);
  struct heap_record *late = (struct heap_record *)ring_writer_reserve(&writer, 0) - 1;
  *late = (struct heap_record){HEAP_FREE, .generation = 1, .sequence = 2, .value = 200};
  writer.head += sizeof *late;
  ring_writer_put(&writer, HEAP_FREE, 7, NULL, 0);
  assert_int_equal(read_all(&reader), 7);
  assert_false(reader.is_corrupted);
}

TEST(a_full_ring_ends_the_generation_and_keeps_what_it_holds) {
  struct ring_writer writer = {0};
  struct ring_reader reader = connect_ends(&writer);
  for (int i = 0; i < 1000; i++) ring_writer_put(&writer, HEAP_FREE, 1, NULL, 0);
  assert_int_equal(reader.control->failure, ENDED_BY_OVERRUN);
  assert_int_equal(reader.control->generation, 0);
  assert_int_equal(read_all(&reader), RING_BYTES / sizeof(struct heap_record));
}

TEST(damage_stops_the_reader) {
  static const struct heap_record damaged[] = {{HEAP_FREE, 0, 1, .sequence = 9, 1},
                                               {HEAP_FREE, 0, 2, .sequence = 2, 1},
                                               {99, 0, 1, .sequence = 2, 1},
                                               {HEAP_ALLOCATION, 0, 1, .sequence = 2, 1},
                                               {HEAP_PADDING, UINT32_MAX, 1, .sequence = 2, 1}};
  for (size_t i = 0; i < COUNT_OF(damaged); i++) {
    struct ring_writer writer = {0};
    struct ring_reader reader = connect_ends(&writer);
    for (int j = 0; j < 3; j++) ring_writer_put(&writer, HEAP_FREE, 1, NULL, 0);
    ((struct heap_record *)writer.ring)[1] = damaged[i];
    assert_int_equal(read_all(&reader), 1);
    assert_true(reader.is_corrupted);
  }
}
