#include "src/session/trace_part.h"

static void on_written(void *context, const uint8_t *bytes, size_t size) {
  trace_stream_visit(cursor_over(bytes, size), packet_reader_visit, context);
}

bool trace_part_open(struct trace_part *part, char *name, bool keeps_profile, struct error *error) {
  part->name = name;
  if (!name) return error_out_of_memory(error);
  if (!output_file_open(&part->output, name, 0600, error)) return false;
  part->reader = (struct packet_reader){&part->profile, .options.by_thread = true};
  part->file = (struct trace_file){part->output.fd, keeps_profile ? on_written : NULL,
                                   .context = &part->reader};
  return !isatty(part->output.fd) ||
         error_set(error,
                   "a trace is binary, and this is a terminal; redirect it, or give -o FILE");
}

void trace_part_deinit(struct trace_part *part) {
  packet_reader_deinit(&part->reader);
  profile_deinit(&part->profile);
  trace_file_deinit(&part->file);
  output_file_deinit(&part->output);
  free(part->name);
  *part = (struct trace_part){0};
}
