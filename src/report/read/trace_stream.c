#include "src/report/read/trace_stream.h"

#include <libdeflate.h>
#include <zlib.h>
#include <zstd.h>

#include "src/base/log.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

enum {
  PACKET_TAG = TRACE_PACKET << 3 | WIRE_BYTES,
  GZIP_FIRST_BYTE = 0x1f,
  READ_BYTES = 256 * 1024,
};

struct stream {
  trace_stream_visitor *visit;
  void *context;
  uint64_t packets;
  struct buffer inflated;
  bool is_in_compressed_packet;
  uint64_t open_recordings;  // Ours that have started and not ended. Files may be joined.
};

// Takes either kind of header. Neither gives the size, so a try may need to be repeated.
static bool inflate_zlib(struct cursor in, struct buffer *out) {
  struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
  __auto_type inflate_all = in.left && *in.at == GZIP_FIRST_BYTE ? libdeflate_gzip_decompress
                                                                 : libdeflate_zlib_decompress;
  enum libdeflate_result result = LIBDEFLATE_INSUFFICIENT_SPACE;
  for (size_t room = MAX_PACKET_BYTES >> 8; state && result == LIBDEFLATE_INSUFFICIENT_SPACE &&
                                            room <= MAX_PACKET_BYTES && buffer_room(out, room);
       room *= 4)
    result = inflate_all(state, in.at, in.left, out->data, room, &out->size);
  libdeflate_free_decompressor(state);
  return result == LIBDEFLATE_SUCCESS;
}

static bool inflate_zstd(struct cursor in, struct buffer *out) {
  ZSTD_DCtx *state = ZSTD_createDCtx();
  ZSTD_inBuffer input = {in.at, in.left, 0};
  size_t result = 1;
  for (bool has_moved = state;
       has_moved && result && !ZSTD_isError(result) && out->size < MAX_PACKET_BYTES;) {
    ZSTD_outBuffer output = {buffer_room(out, READ_BYTES), READ_BYTES, 0};
    if (output.dst) result = ZSTD_decompressStream(state, &output, &input);
    out->size += output.pos;
    has_moved = output.pos;
  }
  ZSTD_freeDCtx(state);
  return !result;
}

bool trace_stream_visit(struct cursor bytes, trace_stream_visitor *visit, void *context) {
  for (struct wire_field packet; wire_next(&bytes, &packet);) {
    if (packet.number != TRACE_PACKET || !packet.bytes.at || !visit(context, packet.bytes))
      return false;
  }
  return !bytes.failed;
}

static void note_service_event(struct stream *stream, struct cursor packet, struct cursor event) {
  struct wire_field fields[PACKET_SEQUENCE_ID + 1];
  wire_collect(packet, fields, COUNT_OF(fields));
  if (fields[PACKET_SEQUENCE_ID].value != FILE_EVENTS_SEQUENCE_ID) return;
  WIRE_EACH (field, event) {
    if (field.number == SERVICE_EVENT_STARTED) stream->open_recordings++;
    if (field.number == SERVICE_EVENT_DISABLED && stream->open_recordings)
      stream->open_recordings--;
  }
}

static bool take_packet(void *context, struct cursor packet) {
  struct stream *stream = context;
  WIRE_EACH (field, packet) {
    if (field.number == PACKET_SEQUENCE_FLAGS) break;  // Only a data source's packets have them.
    if (field.number == PACKET_SERVICE_EVENT) note_service_event(stream, packet, field.bytes);
    if (field.number != PACKET_DEFLATED && field.number != PACKET_ZSTD) continue;
    if (stream->is_in_compressed_packet) return false;
    struct buffer *out = &stream->inflated;
    buffer_clear(out);
    stream->is_in_compressed_packet = true;
    bool is_sound = (field.number == PACKET_ZSTD ? inflate_zstd(field.bytes, out)
                                                 : inflate_zlib(field.bytes, out)) &&
                    trace_stream_visit(cursor_over(out->data, out->size), take_packet, stream);
    stream->is_in_compressed_packet = false;
    return is_sound;
  }
  if (!stream->visit(stream->context, packet)) return false;
  stream->packets += packet.left > 0;
  return true;
}

// Removes the whole packets from the buffer. False if what follows them is no packet.
static bool take_packets(struct stream *stream, struct buffer *pending) {
  struct cursor rest = cursor_over(pending->data, pending->size);
  bool is_sound = true;
  while (is_sound && rest.left) {
    struct cursor next = rest;
    is_sound = cursor_u8(&next) == PACKET_TAG;
    uint64_t size = cursor_varint(&next);
    is_sound &= size <= MAX_PACKET_BYTES && !(next.failed && rest.left > WIRE_MAX_FIELD_BYTES);
    const uint8_t *packet = cursor_take(&next, size);
    if (!is_sound || !packet || !(is_sound = take_packet(stream, cursor_over(packet, size)))) break;
    rest = next;
  }
  buffer_consume(pending, pending->size - rest.left);
  return is_sound;
}

void trace_stream_peek(int fd, trace_stream_visitor *visit, void *context) {
  enum { FIRST_BYTES = 4096, MAX_PEEK_BYTES = 4 * MIB };
  gzFile file = gzdopen(fd, "rb");
  if (!file) {
    close(fd);
    return;
  }
  struct stream stream = {.visit = visit, .context = context};
  AUTO_BUFFER struct buffer pending = {0};
  for (unsigned size = FIRST_BYTES; size <= MAX_PEEK_BYTES; size *= 2) {
    uint8_t *room = buffer_room(&pending, size);
    int got = room ? gzread(file, room, size) : 0;
    pending.size += MAX(got, 0);
    if (got <= 0 || !take_packets(&stream, &pending)) break;
  }
  gzclose(file);
  buffer_deinit(&stream.inflated);
}

static bool find_end(void *end_ns, struct cursor packet) {
  struct wire_field fields[PACKET_SERVICE_EVENT + 1], event[SERVICE_EVENT_DISABLED + 1];
  wire_collect(packet, fields, COUNT_OF(fields));
  wire_collect(fields[PACKET_SERVICE_EVENT].bytes, event, COUNT_OF(event));
  bool is_end = event[SERVICE_EVENT_DISABLED].value &&
                fields[PACKET_SEQUENCE_ID].value == FILE_EVENTS_SEQUENCE_ID;
  *(uint64_t *)end_ns = is_end ? fields[PACKET_TIMESTAMP].value : 0;
  return true;
}

uint64_t trace_stream_peek_end(int fd) {
  enum { MAX_SKIPS = 100 * 1000, MAX_LAST_BYTES = 4 * MIB };
  uint8_t header[WIRE_MAX_FIELD_BYTES];
  uint64_t next = 0, size = 0, end_ns = 0;
  ssize_t got;
  for (int skips = 0; (got = pread(fd, header, sizeof header, (off_t)next)) > 0; skips++) {
    struct cursor rest = cursor_over(header, got);
    bool is_packet = cursor_u8(&rest) == PACKET_TAG;
    size = cursor_varint(&rest);
    if (!is_packet || rest.failed || size > MAX_PACKET_BYTES || skips == MAX_SKIPS) return 0;
    next += got - rest.left + size;
  }
  AUTO_FREE uint8_t *last = !got && size && size <= MAX_LAST_BYTES ? malloc(size) : NULL;
  struct stream stream = {.visit = find_end, .context = &end_ns};
  if (last && pread(fd, last, size, (off_t)(next - size)) == (ssize_t)size)
    take_packet(&stream, cursor_over(last, size));
  buffer_deinit(&stream.inflated);
  return end_ns;
}

enum trace_state trace_stream_read(struct input_file *input, trace_stream_visitor *visit,
                                   void *context, struct error *error) {
  const char *name = input->name;
  struct stream stream = {.visit = visit, .context = context};
  bool is_empty = !input->pending.size, is_sound;
  while ((is_sound = take_packets(&stream, &input->pending)) && input_file_read_more(input))
    continue;
  buffer_deinit(&stream.inflated);
  if (!input_file_check(input, error)) return TRACE_UNREADABLE;
  if (!stream.packets) {
    error_set(error, "%s is %s; give a file from `tperf record` or `perfetto`", name,
              is_empty ? "empty" : "not a Perfetto trace");
  } else if (!is_sound || input->pending.size || input->is_cut_off) {
    log_line("warning: %s is %s after %llu packets; using those", name,
             is_sound ? "cut off" : "damaged", (unsigned long long)stream.packets);
    return is_sound ? TRACE_CUT_OFF : TRACE_DAMAGED;
  } else if (stream.open_recordings) {
    log_line(
        "warning: %s was cut before the end of its recording, as when tperf is killed, is still "
        "running or fills the disk; using its %llu packets",
        name, (unsigned long long)stream.packets);
    return TRACE_CUT_OFF;
  } else {
    return TRACE_WHOLE;
  }
  return TRACE_UNREADABLE;
}
