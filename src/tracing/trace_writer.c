#include "src/tracing/trace_writer.h"

#include "src/base/clock.h"
#include "src/tracing/wire.h"

Pb__TraceClock trace_clock_id(clockid_t clock) {
  switch (clock) {
    case CLOCK_REALTIME:
      return PB__TRACE_CLOCK__REALTIME;
    case CLOCK_MONOTONIC:
      return PB__TRACE_CLOCK__MONOTONIC;
    case CLOCK_MONOTONIC_COARSE:
      return PB__TRACE_CLOCK__MONOTONIC_COARSE;
    case CLOCK_MONOTONIC_RAW:
      return PB__TRACE_CLOCK__MONOTONIC_RAW;
    default:
      return PB__TRACE_CLOCK__BOOTTIME;
  }
}

Pb__TracePacket trace_packet_now(void) {
  Pb__TracePacket packet = PB__TRACE_PACKET__INIT;
  WIRE_SET(packet, timestamp, clock_ns(CLOCK_BOOTTIME));
  WIRE_SET(packet, timestamp_clock_id, PB__TRACE_CLOCK__BOOTTIME);
  return packet;
}
