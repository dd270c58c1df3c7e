// Reads a trace file as a stream of packets. The file may be gzipped, and may hold packets that
// are compressed with deflate or zstd.
#pragma once

#include "src/base/cursor.h"
#include "src/report/read/input_file.h"

// Perfetto's own limit on a packet. We also hold inflated packets to it.
#define MAX_PACKET_BYTES (256 * MIB)

// Returns false if the packet is malformed.
typedef bool trace_stream_visitor(void *context, struct cursor packet);

enum trace_state { TRACE_UNREADABLE, TRACE_DAMAGED, TRACE_CUT_OFF, TRACE_WHOLE };

// Reads to the end. A trace that is cut off or damaged gives the packets before that point, and a
// warning. So does a recording of tperf's that lacks its last packet. An unreadable trace sets the
// error.
enum trace_state trace_stream_read(struct input_file *input, trace_stream_visitor *visit,
                                   void *context, struct error *error);

// When a recording of tperf's has ended, on the boot clock, as its last packet says. Zero for any
// other file, and for one with too many packets to skip quickly.
uint64_t trace_stream_peek_end(int fd);

// Visits the packets near the start until the visitor returns false, with no warning, and closes
// the descriptor.
void trace_stream_peek(int fd, trace_stream_visitor *visit, void *context);

// Visits whole packets in memory, with no warning.
bool trace_stream_visit(struct cursor bytes, trace_stream_visitor *visit, void *context);
