// Replaces a run of packets with one packet that holds them compressed, as Perfetto's service does.
// It uses deflate, since only the newest trace processors know zstd. All zeros is a fresh one.
#pragma once

#include "src/base/buffer.h"

// When a run is long enough. Longer ones hardly shrink further, and a full disk costs a whole run.
#define PACKET_RUN_BYTES (256 * KIB)

struct packet_compressor {
  struct libdeflate_compressor *deflater;
  struct buffer deflated;
};

void packet_compressor_deinit(struct packet_compressor *compressor);

// Takes the whole packets from `start` to the end of `trace`. They stay as they are if they would
// not shrink, or if memory runs out.
void packet_compressor_run(struct packet_compressor *compressor, struct buffer *trace,
                           size_t start);
