#include "src/profiling/common/trace_notes.h"

#include <stdio.h>

#include "src/base/log.h"
#include "src/base/text.h"
#include "src/tracing/wire.h"

enum { INSTANT = 3 };

void trace_notes_describe_track(struct interned_output *output, uint64_t uuid, const char *name) {
  Pb__TrackDescriptor track = PB__TRACK_DESCRIPTOR__INIT;
  WIRE_SET(track, uuid, uuid);
  track.name = (char *)name;
  // Readers would otherwise merge the tracks of several instances, and so mix their totals.
  enum { NEVER_MERGED = 2 };
  WIRE_SET(track, merging, NEVER_MERGED);
  Pb__TracePacket packet = trace_packet_now();
  packet.track_descriptor = &track;
  interned_output_write_message(output, &packet);
}

void trace_notes_figures(struct trace_notes *notes, const char *title,
                         const struct trace_figure *figures, size_t count) {
  // The track is described each time, as a wrapped buffer may have lost the first description.
  trace_notes_describe_track(notes->output, notes->track_uuid, notes->track_name);
  Pb__Annotation annotations[MAX_TRACE_FIGURES], *list[MAX_TRACE_FIGURES];
  Pb__TrackEvent event = PB__TRACK_EVENT__INIT;
  WIRE_SET(event, type, INSTANT);
  WIRE_SET(event, track_uuid, notes->track_uuid);
  event.name = (char *)title;
  event.annotations = list;
  event.n_annotations = MIN(count, MAX_TRACE_FIGURES);
  for (size_t i = 0; i < event.n_annotations; i++) {
    pb__annotation__init(list[i] = &annotations[i]);
    annotations[i].name = (char *)figures[i].name;
    WIRE_SET(annotations[i], uint_value, figures[i].value);
  }
  Pb__TracePacket packet = trace_packet_now();
  packet.track_event = &event;
  interned_output_write_message(notes->output, &packet);
}

void trace_notes_say(struct trace_notes *notes, const char *format, ...) {
  char message[1024];
  CALL_WITH_FORMAT(vsnprintf, message, sizeof message);
  AUTO_FREE char *text = text_for_terminal(message);
  if (!text) return;
  if (!notes->skips_log) log_line("%s", text);
  trace_notes_figures(notes, text, NULL, 0);
}

void trace_notes_say_once(struct trace_notes *notes, const char *line) {
  uint64_t hash = hash_bytes(line, strlen(line));
  for (size_t i = 0; i < notes->said_count; i++)
    if (notes->said[i] == hash) return;
  if (notes->said_count == MAX_NOTES_SAID_ONCE) return;
  notes->said[notes->said_count++] = hash;
  trace_notes_say(notes, "%s", line);
}
