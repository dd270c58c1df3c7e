#include "src/profiling/common/module_symbols.h"

#include "src/base/text.h"
#include "src/profiling/symbols/demangle.h"
#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

// Field numbers, as in protos/trace.proto.
enum {
  MODULE_PATH = 1,
  MODULE_BUILD_ID = 2,
  MODULE_ADDRESSES = 3,
  ADDRESS_VALUE = 1,
  ADDRESS_LINES = 2,
  LINE_FUNCTION = 1,
  LINE_FILE = 2,
  LINE_NUMBER = 3,
  LINE_OF_START = 2000,
};

size_t module_symbols_begin(struct buffer *packet, const char *path, const void *build_id,
                            size_t build_id_bytes) {
  buffer_clear(packet);
  size_t start = wire_begin(packet, PACKET_MODULE_SYMBOLS),
         path_start = wire_begin(packet, MODULE_PATH);
  buffer_append(packet, "/", *path != '/');  // The importer makes every path absolute.
  buffer_append(packet, path, strlen(path));
  wire_end(packet, path_start);
  if (build_id_bytes) wire_bytes(packet, MODULE_BUILD_ID, build_id, build_id_bytes);
  return start;
}

static void put_text(struct buffer *packet, uint32_t field, const char *bytes) {
  AUTO_FREE char *text = text_from_bytes(bytes);
  if (text) wire_bytes(packet, field, text, strlen(text));
}

void module_symbols_add(struct buffer *packet, uint64_t address, const struct source_line *lines,
                        size_t count) {
  AUTO_BUFFER struct buffer scratch = {0};
  size_t start = wire_begin(packet, MODULE_ADDRESSES);
  wire_number(packet, ADDRESS_VALUE, address);
  for (const struct source_line *line = lines; line < lines + count; line++) {
    size_t line_start = wire_begin(packet, ADDRESS_LINES);
    put_text(packet, LINE_FUNCTION, demangle(line->function, &scratch));
    if (*line->file) {
      put_text(packet, LINE_FILE, source_line_path(line, &scratch));
      wire_number(packet, LINE_NUMBER, line->line);
      if (line->start_line) wire_number(packet, LINE_OF_START, line->start_line);
    }
    wire_end(packet, line_start);
  }
  wire_end(packet, start);
}
