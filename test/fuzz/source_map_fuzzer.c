// A script, and the source map that is inside it or follows it.
#include "src/profiling/source_maps/source_map.h"
#include "test/fuzz/fuzzer.h"

static void look_up(const struct buffer *bytes, const struct script_code *code) {
  struct position_table table;
  if (!position_table_init(&table, bytes)) abort();
  source_map_fits(&table, code);
  position_table_has_path(&table, "/a.ts");
  for (size_t i = 0; i < table.row_count; i++) {
    const struct position_row *row = &table.rows[i];
    if (i && text_position_compare(row[-1].generated, row->generated) > 0) abort();
    if (row->path != POSITION_NO_SOURCE && !position_table_find(&table, row->generated).path)
      abort();
  }
}

FUZZ() {
  bool is_two_byte = cursor_u8(&in) & 1;
  struct cursor script = fuzz_part(&in);
  struct script_code code = {script.at, script.left >> is_two_byte, is_two_byte};
  struct script_code found = script_code_find_map_url(&code);
  AUTO_BUFFER struct buffer url = {0}, inside = {0}, beside = {0};
  script_code_append(&found, &url);
  script_code_equals_file(&code, &url);
  if (buffer_append(&url, "", 1) && !source_map_parse_data_url((char *)url.data, "/a.js", &inside))
    look_up(&inside, &code);
  if (!source_map_parse(in, "/b/a.js.map", &beside)) look_up(&beside, &code);
}
