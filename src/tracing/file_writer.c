#include "src/tracing/file_writer.h"

#include <errno.h>
#include <sys/stat.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

enum { FIRST_SEQUENCE_ID = 2 };  // The service keeps 1 for itself.

// Makes the latest packets ready to be written.
static void end_run(struct trace_file *file) {
  struct buffer *bytes = &file->pending.bytes;
  packet_queue_settle(&file->pending);
  if (bytes->size == file->ready_bytes) return;
  if (file->observer)
    file->observer(file->context, bytes->data + file->ready_bytes, bytes->size - file->ready_bytes);
  if (file->is_compressed) packet_compressor_run(&file->compressor, bytes, file->ready_bytes);
  file->ready_bytes = bytes->size;
}

static bool write_packet(struct trace_writer *writer, const uint8_t *packet, size_t size) {
  struct file_writer *sequence = CONTAINER_OF(writer, struct file_writer, writer);
  struct trace_file *file = sequence->file;
  struct packet_queue *queue = file->draft ?: &file->pending;
  writer->is_closed = file->failure;
  if (file->failure || !packet_queue_add(queue, packet, size, sequence->sequence_id)) return false;
  if (!file->draft && queue->bytes.size + queue->item_bytes - file->ready_bytes >= PACKET_RUN_BYTES)
    end_run(file);
  return true;
}

// Takes back the last packet if only a part of it was written, and returns how much is left. The
// descriptor may be appending.
static size_t cut_to_whole_packets(struct trace_file *file, size_t written) {
  const uint8_t *start = file->pending.bytes.data;
  struct cursor rest = cursor_over(start, written);
  size_t whole = 0;
  for (struct wire_field packet; wire_next(&rest, &packet);) whole = rest.at - start;
  off_t end = lseek(file->fd, 0, SEEK_CUR);
  if (end >= 0 && whole < written) (void)!ftruncate(file->fd, end - (off_t)(written - whole));
  return whole;
}

static void remove_draft(struct trace_file *file) {
  if (!file->draft_bytes) return;
  off_t end = lseek(file->fd, -(off_t)file->draft_bytes, SEEK_CUR);
  if (end < 0 || ftruncate(file->fd, end)) file->failure = errno;
  file->draft_bytes = 0;
}

static void write_ready(struct trace_file *file) {
  struct buffer *bytes = &file->pending.bytes;
  size_t done = file->fd < 0 ? file->ready_bytes : 0;
  while (done < file->ready_bytes && !file->failure) {
    ssize_t written =
        TEMP_FAILURE_RETRY(write(file->fd, bytes->data + done, file->ready_bytes - done));
    if (written < 0) file->failure = errno;
    done = written < 0 ? cut_to_whole_packets(file, done) : done + written;
  }
  file->written_bytes += done;
  packet_queue_settle(&file->pending);
  buffer_consume(bytes, file->ready_bytes);
  file->ready_bytes = 0;
}

static void flush(struct trace_writer *writer) {
  struct trace_file *file = CONTAINER_OF(writer, struct file_writer, writer)->file;
  end_run(file);
  remove_draft(file);
  write_ready(file);
}

static void commit(struct trace_writer *writer) {
  struct trace_file *file = CONTAINER_OF(writer, struct file_writer, writer)->file;
  if (file->ready_bytes && !file->draft && !file->draft_bytes) write_ready(file);
}

void trace_file_save(struct trace_file *file) {
  if (file->draft_bytes) return;
  end_run(file);
  write_ready(file);
}

// The new draft is encoded first, so that the file is without one only for the time of a write. A
// draft that does not fit is no failure, since the finished trace may still fit. Drafts come too
// often to be worth compressing.
static void replace_draft(struct trace_writer *writer, void (*write_draft)(void *context),
                          void *context) {
  struct trace_file *file = CONTAINER_OF(writer, struct file_writer, writer)->file;
  __attribute__((cleanup(packet_queue_deinit))) struct packet_queue draft = {0};
  file->draft = &draft;
  write_draft(context);
  file->draft = NULL;
  packet_queue_settle(&draft);
  flush(writer);
  if (file->failure || draft.bytes.failed || !draft.bytes.size) return;
  ssize_t written = write(file->fd, draft.bytes.data, draft.bytes.size);
  file->draft_bytes = MAX(written, 0);
  if (file->draft_bytes != draft.bytes.size) remove_draft(file);
}

static void write_clock_snapshot(struct trace_writer *writer) {
  static const clockid_t clocks[] = {CLOCK_BOOTTIME, CLOCK_MONOTONIC_RAW, CLOCK_MONOTONIC,
                                     CLOCK_REALTIME, CLOCK_MONOTONIC_COARSE};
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
  AUTO_BUFFER struct buffer encoded = {0};
  if (wire_pack(&encoded, &packet.base)) writer->write(writer, encoded.data, encoded.size);
}

static struct file_writer new_sequence(struct trace_file *file, uint32_t id) {
  return (struct file_writer){{.write = write_packet, .commit = commit, .flush = flush}, file, id};
}

static void write_service_event(struct file_writer *sequence, uint32_t event_field) {
  uint8_t event[WIRE_MAX_FIELD_BYTES], packet[3 * WIRE_MAX_FIELD_BYTES];
  size_t event_bytes = wire_put_number(event, event_field, true) - event;
  uint8_t *out = wire_put_number(packet, PACKET_TIMESTAMP, clock_ns(CLOCK_BOOTTIME));
  out = mempcpy(wire_put_header(out, PACKET_SERVICE_EVENT, event_bytes), event, event_bytes);
  write_packet(&sequence->writer, packet, out - packet);
}

void file_writer_init(struct file_writer *sequence, struct trace_file *file) {
  *sequence = new_sequence(file, FIRST_SEQUENCE_ID + file->sequence_count);
  struct stat status;
  if (!fstat(file->fd, &status) && S_ISREG(status.st_mode))
    sequence->writer.replace_draft = replace_draft;
  if (file->sequence_count++) return;
  struct file_writer events = new_sequence(file, FILE_EVENTS_SEQUENCE_ID);
  write_service_event(&events, SERVICE_EVENT_STARTED);
  write_clock_snapshot(&sequence->writer);
}

void trace_file_finish(struct trace_file *file) {
  struct file_writer events = new_sequence(file, FILE_EVENTS_SEQUENCE_ID);
  write_service_event(&events, SERVICE_EVENT_DISABLED);
  flush(&events.writer);
}

void trace_file_deinit(struct trace_file *file) {
  packet_queue_deinit(&file->pending);
  packet_compressor_deinit(&file->compressor);
}
