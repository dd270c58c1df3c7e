// Reads an event as `perf` spells it: page-faults, sched:sched_switch, r1a8, cpu/config=0x3c/ or a
// name of libpfm4's, each perhaps with the modifiers :u, :k and :h.
#pragma once

#include "src/profiling/capture/capture.h"

// The event points into this struct, which therefore must not move.
struct event_text {
  Pb__Follower event;
  Pb__Tracepoint tracepoint;
  Pb__RawEvent raw;
  Pb__Modifier modifiers[3];
  char words[256];    // A copy of the text, cut into its parts.
  const char *typed;  // The text as the user gave it.
};

bool event_text_parse(struct event_text *parsed, const char *text, struct error *error);

// A capture_config's `name_field`, for one that flags have filled.
void event_text_name_field(const struct capture_config *config, struct error *error);
