#include "src/tracing/packet_compressor.h"

#include <libdeflate.h>

#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

enum { HEADER_BYTES = 2 * WIRE_MAX_FIELD_BYTES, LEAST_RUN_BYTES = 512 };

enum { LEVEL = 1 };  // The next would take twice the time, for the last tenth of size.

void packet_compressor_deinit(struct packet_compressor *compressor) {
  libdeflate_free_compressor(compressor->deflater);
  buffer_deinit(&compressor->deflated);
  *compressor = (struct packet_compressor){0};
}

void packet_compressor_run(struct packet_compressor *compressor, struct buffer *trace,
                           size_t start) {
  size_t size = trace->size - start;
  if (size < LEAST_RUN_BYTES) return;
  if (!compressor->deflater) compressor->deflater = libdeflate_alloc_compressor(LEVEL);
  uint8_t *deflated = compressor->deflater ? buffer_room(&compressor->deflated, size) : NULL;
  if (!deflated) return;
  size = libdeflate_zlib_compress(compressor->deflater, trace->data + start, size, deflated,
                                  size - HEADER_BYTES);
  if (!size) return;
  uint8_t field[WIRE_MAX_FIELD_BYTES];
  size_t field_bytes = wire_put_header(field, PACKET_DEFLATED, size) - field;
  uint8_t *out = wire_put_header(trace->data + start, TRACE_PACKET, field_bytes + size);
  trace->size = (uint8_t *)mempcpy(mempcpy(out, field, field_bytes), deflated, size) - trace->data;
}
