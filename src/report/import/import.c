#include "src/report/import/import.h"

#include "src/base/text.h"
#include "src/report/import/importer.h"
#include "src/report/import/text_lines.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire_reader.h"

enum format { FORMAT_TRACE, FORMAT_PPROF, FORMAT_FOLDED, FORMAT_SCRIPT, FORMAT_OTHER_TEXT };

static bool starts_with(struct cursor bytes, const char *text) {
  return bytes.left >= strlen(text) && !memcmp(bytes.at, text, strlen(text));
}

static enum format find_text_format(struct cursor start) {
  AUTO_INPUT_FILE struct input_file copy = {.name = "", .has_ended = true};
  AUTO_TEXT_LINES struct text_lines lines = {.input = &copy};
  AUTO_FREE char *first = NULL;
  buffer_append(&copy.pending, start.at, start.left);
  char *line;
  while ((line = text_lines_next(&lines)) && (text_lines_is_comment(line) || !first)) {
    if (text_lines_is_comment(line)) continue;
    if (!(first = strdup(line))) return FORMAT_OTHER_TEXT;
  }
  if (first && script_has_start(first, line)) return FORMAT_SCRIPT;
  // The first line may be longer than the start of the file.
  if (first && (folded_is_line(first) || (!line && strchr(first, ';')))) return FORMAT_FOLDED;
  return FORMAT_OTHER_TEXT;
}

static enum format find_format(struct cursor start) {
  if (text_lines_are_text(start)) return find_text_format(start);
  return pprof_has_start(start) ? FORMAT_PPROF : FORMAT_TRACE;
}

enum import_kind import_kind_of(struct cursor start) {
  enum format format = start.left ? find_format(start) : FORMAT_OTHER_TEXT;
  if (format != FORMAT_TRACE) return format == FORMAT_OTHER_TEXT ? IMPORT_OTHER : IMPORT_PROFILE;
  return *start.at == (TRACE_PACKET << 3 | WIRE_BYTES) ? IMPORT_TRACE : IMPORT_OTHER;
}

bool import_file(struct input_file *input, struct packet_reader *reader, struct error *error) {
  struct cursor start = cursor_over(input->pending.data, input->pending.size);
  if (starts_with(start, "PERFILE2") || starts_with(start, "2ELIFREP"))
    return error_set(error,
                     "%s is perf's own format; read its text with `perf script -i %s | tperf "
                     "report -`",
                     input->name, input->name);
  enum format format = start.left ? find_format(start) : FORMAT_TRACE;
  if (format == FORMAT_OTHER_TEXT)
    return error_set(error,
                     "%s is not a Perfetto trace; give a file from `tperf record` or `perfetto`, "
                     "pprof, folded stacks or the text of `perf script`",
                     input->name);
  if (format == FORMAT_TRACE)
    return trace_stream_read(input, packet_reader_visit, reader, error) != TRACE_UNREADABLE;
  if (format != FORMAT_SCRIPT && reader->options.needs_times)
    return error_set(error,
                     "%s has sums, and not the time of each sample; leave out --from, --to and "
                     "--timeline, or give a trace",
                     input->name);
  reader->profile->is_imported = true;
  struct importer importer = {input, reader, reader->profile, .error = error};
  bool is_read = format == FORMAT_PPROF    ? pprof_import(&importer)
                 : format == FORMAT_FOLDED ? folded_import(&importer)
                                           : script_import(&importer);
  importer_deinit(&importer);
  return is_read && input_file_check(input, error);
}
