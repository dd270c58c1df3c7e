#include "src/tracing/spool_writer.h"

#include "src/tracing/wire_reader.h"

static bool write_packet(struct trace_writer *writer, const uint8_t *packet, size_t size) {
  struct spool_writer *spooler = CONTAINER_OF(writer, struct spool_writer, writer);
  if (spooler->has_overflowed) return false;
  if (!spooler->spool.size && spooler->next->write(spooler->next, packet, size)) return true;
  writer->is_closed = spooler->next->is_closed;
  if (writer->is_closed) return true;  // The host reports a closed writer.
  spooler->has_overflowed = spooler->spool.size + size > MAX_SPOOL_BYTES ||
                            !buffer_room(&spooler->spool, size + 2 * WIRE_MAX_FIELD_BYTES);
  if (!spooler->has_overflowed) wire_bytes(&spooler->spool, 1, packet, size);
  return !spooler->has_overflowed;
}

static struct trace_writer *hand_on(struct trace_writer *writer) {
  struct spool_writer *spooler = CONTAINER_OF(writer, struct spool_writer, writer);
  struct trace_writer *next = spooler->next;
  if (!spooler->spool.size) return next;
  struct cursor rest = cursor_at(spooler->spool.data, spooler->spool.size, spooler->sent_bytes);
  for (struct wire_field packet;
       wire_next(&rest, &packet) && next->write(next, packet.bytes.at, packet.bytes.left);) {
    spooler->sent_bytes = spooler->spool.size - rest.left;
  }
  if (spooler->sent_bytes >= spooler->spool.size / 2) {
    buffer_consume(&spooler->spool, spooler->sent_bytes);
    spooler->sent_bytes = 0;
  }
  if (!spooler->spool.size) buffer_deinit(&spooler->spool);
  return next;
}

static void commit(struct trace_writer *writer) {
  struct trace_writer *next = hand_on(writer);
  next->commit(next);
}

static void flush(struct trace_writer *writer) {
  struct trace_writer *next = hand_on(writer);
  next->flush(next);
}

void spool_writer_init(struct spool_writer *spooler, struct trace_writer *next) {
  *spooler = (struct spool_writer){{write_packet, commit, flush, .may_wrap = next->may_wrap},
                                   .next = next};
}

void spool_writer_deinit(struct spool_writer *spooler) { buffer_deinit(&spooler->spool); }
