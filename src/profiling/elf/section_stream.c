#include "src/profiling/elf/section_stream.h"

#include <endian.h>
#include <libdeflate.h>
#include <zlib.h>
#include <zstd.h>

#include "src/base/macros.h"

struct stream {
  const struct compressed_section *section;
  ZSTD_DStream *zstd;  // Null for zlib.
  z_stream zlib;       // Of plain deflate, since that alone can begin in the middle.
  ZSTD_inBuffer in;
  ZSTD_outBuffer out;
  uint64_t read_bytes;    // Up to the end of `in`.
  uint64_t piece_offset;  // Of `out`.
  bool is_at_end;         // Of deflate's stream, or of one of zstd's frames.
  bool is_repeating;      // Whether the sink has had this piece in an earlier run.
  bool wants_point;
  uint32_t checksum;
  struct resume_point next_point;
};

static uint64_t consumed_bytes(const struct stream *stream) {
  return stream->read_bytes - (stream->in.size - stream->in.pos);
}

static bool read_packed(const struct stream *stream, void *out, size_t size, uint64_t offset) {
  const struct compressed_section *section = stream->section;
  return offset + size <= section->packed_bytes &&
         pread(section->fd, out, size, (off_t)(section->offset + offset)) == (ssize_t)size;
}

static bool begin_zlib(struct stream *stream, const struct resume_point *point) {
  enum { HEADER_BYTES = 2, ADLER_OF_NOTHING = 1 };
  if (inflateInit2(&stream->zlib, -MAX_WBITS) != Z_OK) return false;
  stream->read_bytes = HEADER_BYTES;
  stream->checksum = ADLER_OF_NOTHING;
  if (!point->offset) return true;
  stream->read_bytes = point->packed_bits / 8 + 1;
  stream->checksum = point->checksum;
  stream->out.pos = point->offset % INFLATED_PIECE_BYTES;
  stream->piece_offset = point->offset - stream->out.pos;
  stream->is_repeating = true;
  uint8_t byte;
  int used_bits = (int)(point->packed_bits % 8);
  return point->offset < stream->section->size && point->window_bytes <= sizeof point->window &&
         read_packed(stream, &byte, 1, point->packed_bits / 8) &&
         inflatePrime(&stream->zlib, 8 - used_bits, byte >> used_bits) == Z_OK &&
         inflateSetDictionary(&stream->zlib, point->window, point->window_bytes) == Z_OK;
}

// False unless zlib stands between two blocks.
static bool take_point(struct stream *stream) {
  enum { UNUSED_BITS = 63, IS_IN_LAST_BLOCK = 64, IS_AFTER_BLOCK = 128 };
  int state = stream->zlib.data_type;
  if (!stream->wants_point || !(state & IS_AFTER_BLOCK)) return false;
  stream->wants_point = false;
  if ((state & IS_IN_LAST_BLOCK) || stream->out.pos == stream->out.size) return true;
  struct resume_point *point = &stream->next_point;
  point->packed_bits = 8 * consumed_bytes(stream) - (state & UNUSED_BITS);
  point->offset = stream->piece_offset + stream->out.pos;
  inflateGetDictionary(&stream->zlib, point->window, &point->window_bytes);
  return true;
}

// These two return false if the bytes are damaged, or if they get no further.
static bool advance_zlib(struct stream *stream) {
  if (stream->is_at_end) return false;
  stream->zlib.next_in = (uint8_t *)stream->in.src + stream->in.pos;
  stream->zlib.avail_in = stream->in.size - stream->in.pos;
  stream->zlib.next_out = (uint8_t *)stream->out.dst + stream->out.pos;
  stream->zlib.avail_out = stream->out.size - stream->out.pos;
  int result = inflate(&stream->zlib, stream->wants_point ? Z_BLOCK : Z_NO_FLUSH);
  stream->in.pos = stream->in.size - stream->zlib.avail_in;
  stream->out.pos = stream->out.size - stream->zlib.avail_out;
  stream->is_at_end = result == Z_STREAM_END;
  bool is_between_blocks = (result == Z_OK || result == Z_BUF_ERROR) && take_point(stream);
  return is_between_blocks || result == Z_OK || stream->is_at_end;
}

static bool advance_zstd(struct stream *stream) {
  size_t before = stream->in.pos + stream->out.pos;
  size_t result = ZSTD_decompressStream(stream->zstd, &stream->out, &stream->in);
  stream->is_at_end = !result;
  return !ZSTD_isError(result) && stream->in.pos + stream->out.pos > before;
}

static void add_to_checksum(struct stream *stream) {
  if (!stream->zstd)
    stream->checksum = libdeflate_adler32(stream->checksum, stream->out.dst, stream->out.pos);
}

static bool end_piece(struct stream *stream, struct resume_point *point, piece_sink *sink,
                      void *context) {
  enum { BYTES_PER_POINT = 8 * INFLATED_PIECE_BYTES };
  if (!stream->is_repeating) {
    add_to_checksum(stream);
    if (!sink(context, stream->piece_offset, stream->out.dst, stream->out.pos)) return false;
  }
  if (stream->next_point.offset > point->offset) {
    stream->next_point.checksum = stream->checksum;
    *point = stream->next_point;
  }
  stream->piece_offset += stream->out.pos;
  stream->out.pos = 0;
  stream->is_repeating = false;
  stream->wants_point = stream->piece_offset - point->offset > BYTES_PER_POINT;
  return true;
}

static bool has_right_checksum(struct stream *stream) {
  uint32_t expected;
  add_to_checksum(stream);
  return stream->zstd || (read_packed(stream, &expected, sizeof expected, consumed_bytes(stream)) &&
                          be32toh(expected) == stream->checksum);
}

static bool run_stream(struct stream *stream, struct resume_point *point, piece_sink *sink,
                       void *context) {
  uint64_t size = stream->section->size;
  do {
    if (stream->out.pos == INFLATED_PIECE_BYTES && stream->piece_offset + stream->out.pos < size &&
        !end_piece(stream, point, sink, context)) {
      return false;
    }
    stream->out.size = MIN(INFLATED_PIECE_BYTES, size - stream->piece_offset);
    if (stream->in.pos == stream->in.size) {
      size_t bytes = MIN(INFLATED_PIECE_BYTES, stream->section->packed_bytes - stream->read_bytes);
      if (!read_packed(stream, (void *)stream->in.src, bytes, stream->read_bytes)) return false;
      stream->in = (ZSTD_inBuffer){stream->in.src, bytes, 0};
      stream->read_bytes += bytes;
    }
    if (!(stream->zstd ? advance_zstd : advance_zlib)(stream)) return false;
  } while (!stream->is_at_end || stream->piece_offset + stream->out.pos < size);
  return has_right_checksum(stream) &&
         sink(context, stream->piece_offset, stream->out.dst, stream->out.pos);
}

bool section_stream_run(const struct compressed_section *section, struct resume_point *point,
                        piece_sink *sink, void *context) {
  AUTO_FREE uint8_t *in = malloc(INFLATED_PIECE_BYTES), *out = malloc(INFLATED_PIECE_BYTES);
  struct stream stream = {section, .in.src = in, .out.dst = out};
  bool has_begun = section->type == ELFCOMPRESS_ZLIB ? begin_zlib(&stream, point)
                                                     : (stream.zstd = ZSTD_createDStream()) != NULL;
  bool is_done = in && out && has_begun && run_stream(&stream, point, sink, context);
  ZSTD_freeDStream(stream.zstd);
  inflateEnd(&stream.zlib);
  return is_done;
}
