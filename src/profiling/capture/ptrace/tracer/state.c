#include "src/profiling/capture/ptrace/tracer/state.h"

#include "src/base/clock.h"

void tracer_report(struct tracer *tracer, struct tracer_report report, const void *text) {
  size_t bytes = tracer_report_bytes(report.text_bytes);
  uint8_t *out = buffer_room(&tracer->reports, bytes);
  if (!out) return;
  report.time_ns = clock_ns(tracer->settings.clock);
  memset(out + bytes - 8, 0, 8);
  out = mempcpy(out, &report, sizeof report);
  if (text) memcpy(out, text, report.text_bytes);
  tracer->reports.size += bytes;
  // A new thread can mean that a runtime has started, whose switch must be set before it compiles.
  tracer->is_urgent |= tracer->settings.is_beside_events || report.kind == REPORT_RAN_EXEC ||
                       report.kind == REPORT_FORKED || report.kind == REPORT_MAPPED ||
                       report.kind >= REPORT_NOTE;
}
