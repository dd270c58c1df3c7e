// A whole trace that a session writes. A session has one part, unless it starts new ones by time.
#pragma once

#include "src/report/read/packet_reader.h"
#include "src/session/output_file.h"
#include "src/tracing/file_writer.h"

// A part points into itself, so it must not move.
struct trace_part {
  char *name;  // Null if it is not open.
  struct output_file output;
  struct trace_file file;
  struct profile profile;  // Of what was written, if that was asked for.
  struct packet_reader reader;
};

// Takes over the name, which is null if memory was lacking. The part needs a deinit whether or not
// this succeeds.
bool trace_part_open(struct trace_part *part, char *name, bool keeps_profile, struct error *error);

// Leaves the part all zeros.
void trace_part_deinit(struct trace_part *part);
