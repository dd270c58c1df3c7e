#include "src/tracing/packet_compressor.h"

#include <libdeflate.h>

#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

enum { HEADER_BYTES = 2 * WIRE_MAX_FIELD_BYTES, LEAST_RUN_BYTES = 512 };

// Runs fill up only when packets come fast, and then time matters more than the last tenth of size.
static const int levels[EFFORT_COUNT] = {[EFFORT_FAST] = 1, [EFFORT_THOROUGH] = 2};

void packet_compressor_deinit(struct packet_compressor *compressor) {
  for (int i = 0; i < EFFORT_COUNT; i++) libdeflate_free_compressor(compressor->deflaters[i]);
  buffer_deinit(&compressor->deflated);
  *compressor = (struct packet_compressor){0};
}

void packet_compressor_run(struct packet_compressor *compressor, struct buffer *trace,
                           size_t start) {
  size_t size = trace->size - start;
  if (size < LEAST_RUN_BYTES) return;
  bool is_full = size >= PACKET_RUN_BYTES;
  enum packet_effort effort = is_full || compressor->was_run_full ? EFFORT_FAST : EFFORT_THOROUGH;
  compressor->was_run_full = is_full;
  struct libdeflate_compressor **deflater = &compressor->deflaters[effort];
  if (!*deflater) *deflater = libdeflate_alloc_compressor(levels[effort]);
  uint8_t *deflated = *deflater ? buffer_room(&compressor->deflated, size) : NULL;
  if (!deflated) return;
  size =
      libdeflate_zlib_compress(*deflater, trace->data + start, size, deflated, size - HEADER_BYTES);
  if (!size) return;
  uint8_t field[WIRE_MAX_FIELD_BYTES];
  size_t field_bytes = wire_put_header(field, PACKET_DEFLATED, size) - field;
  uint8_t *out = wire_put_header(trace->data + start, TRACE_PACKET, field_bytes + size);
  trace->size = (uint8_t *)mempcpy(mempcpy(out, field, field_bytes), deflated, size) - trace->data;
}
