#include "src/tracing/file_writer.h"

#include <errno.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/tracing/wire.h"

enum {
  TRACE_PACKET_FIELD = 1,
  SEQUENCE_ID_FIELD = 10,
  SEQUENCE_ID = 2,  // The service keeps 1 for itself.
  WRITE_BYTES = 64 * 1024,
};

static bool write_packet(struct trace_writer *writer, const uint8_t *packet, size_t size) {
  struct file_writer *file = CONTAINER_OF(writer, struct file_writer, writer);
  uint8_t trailer[WIRE_MAX_FIELD_BYTES];
  size_t trailer_bytes = wire_put_number(trailer, SEQUENCE_ID_FIELD, SEQUENCE_ID) - trailer;
  uint8_t *out = buffer_room(&file->pending, size + trailer_bytes + WIRE_MAX_FIELD_BYTES);
  if (!out || file->failure) return false;
  *out++ = TRACE_PACKET_FIELD << 3 | WIRE_BYTES;
  out = mempcpy(wire_put_varint(out, size + trailer_bytes), packet, size);
  file->pending.size = (uint8_t *)mempcpy(out, trailer, trailer_bytes) - file->pending.data;
  return true;
}

static void flush(struct trace_writer *writer) {
  struct file_writer *file = CONTAINER_OF(writer, struct file_writer, writer);
  if (!file->pending.size) return;
  if (!file_write_all(file->fd, file->pending.data, file->pending.size)) {
    file->failure = errno;
  } else if (file->observer) {
    file->observer(file->context, file->pending.data, file->pending.size);
  }
  buffer_clear(&file->pending);
}

static void commit(struct trace_writer *writer) {
  if (CONTAINER_OF(writer, struct file_writer, writer)->pending.size >= WRITE_BYTES) flush(writer);
}

static void write_clock_snapshot(struct trace_writer *writer) {
  static const clockid_t clocks[] = {CLOCK_BOOTTIME, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC,
                                     CLOCK_REALTIME};
  Pb__ClockReading readings[COUNT_OF(clocks)], *list[COUNT_OF(clocks)];
  for (size_t i = 0; i < COUNT_OF(clocks); i++) {
    pb__clock_reading__init(&readings[i]);
    WIRE_SET(readings[i], clock_id, trace_clock_id(clocks[i]));
    WIRE_SET(readings[i], timestamp, clock_ns(clocks[i]));
    list[i] = &readings[i];
  }
  Pb__ClockSnapshot snapshot = PB__CLOCK_SNAPSHOT__INIT;
  snapshot.n_clocks = COUNT_OF(clocks);
  snapshot.clocks = list;
  Pb__TracePacket packet = PB__TRACE_PACKET__INIT;
  packet.clock_snapshot = &snapshot;
  trace_writer_write_message(writer, &packet);
}

void file_writer_init(struct file_writer *file, int fd, file_writer_observer *observer,
                      void *context) {
  *file = (struct file_writer){
      .writer = {.write = write_packet, .commit = commit, .flush = flush},
      .fd = fd,
      .observer = observer,
      .context = context,
  };
  write_clock_snapshot(&file->writer);
}

void file_writer_deinit(struct file_writer *file) { buffer_deinit(&file->pending); }
