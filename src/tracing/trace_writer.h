// A sequence of trace packets, into the service's shared memory or into a file.
// A data source knows only this interface. For the loop thread only.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "protos/trace.pb-c.h"

struct trace_writer {
  // Writes an encoded TracePacket, whole or not at all. False means that it was dropped.
  bool (*write)(struct trace_writer *writer, const uint8_t *packet, size_t size);
  // Sends the packets that are cheap to send. Called after each burst of packets.
  void (*commit)(struct trace_writer *writer);
  // Sends everything written so far.
  void (*flush)(struct trace_writer *writer);
  // Null unless the packets go to a regular file. What `write_draft` writes becomes the file's
  // draft: its end for now, which a kill leaves in place, and which the next draft or a flush takes
  // back. While a file has a draft, other packets wait for one of those two.
  void (*replace_draft)(struct trace_writer *writer, void (*write_draft)(void *context),
                        void *context);
  // Whether the start of the sequence may be overwritten before anybody reads it.
  bool may_wrap;
  // Set by a write that was dropped, if every later one will be too.
  bool is_closed;
  // Set by the caller for its last totals, which may use room that is kept free of other packets.
  bool uses_reserve;
};

// The id that packets use for a POSIX clock.
Pb__TraceClock trace_clock_id(clockid_t clock);

// A packet that bears the present time on the boot clock, and so needs no defaults.
Pb__TracePacket trace_packet_now(void);
