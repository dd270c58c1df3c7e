#include "src/profiling/source_maps/source_map.h"

#include <ctype.h>
#include <json-c/json.h>
#include <limits.h>
#include <resolv.h>

#include "src/base/text.h"
#include "src/base/vector.h"
#include "src/profiling/source_maps/script_url.h"

#define BAD_MAPPINGS "its mappings are damaged"
#define NO_MEMORY "there was no memory for it"

enum { MAX_JSON_DEPTH = 128, MAX_PATHS_BYTES = 16 << 20 };

// A segment of the mappings has the first, the first four, or all of these.
enum { FIELD_COLUMN, FIELD_SOURCE, FIELD_LINE, FIELD_SOURCE_COLUMN, FIELD_NAME, FIELD_COUNT };

struct parser {
  const char *base;
  VECTOR(struct position_row) rows;
  struct buffer paths;
  // Of the present section:
  struct text_position start;
  VECTOR(uint32_t) sources;  // Offsets among the paths.
};

// Null unless there is such a member, of that type.
static json_object *member(json_object *object, const char *name, json_type type) {
  json_object *value = json_object_object_get(object, name);
  return json_object_is_type(value, type) ? value : NULL;
}

// A source may be null, for code that was made from no file.
static const char *add_source(struct parser *parser, const char *root, json_object *source) {
  const char *url =
      json_object_is_type(source, json_type_string) ? json_object_get_string(source) : "";
  uint32_t offset = POSITION_NO_SOURCE;
  if (*url) {
    if (script_url_has_scheme(url)) root = "";
    size_t root_bytes = strnlen(root, PATH_MAX);
    if (root_bytes + strlen(url) >= PATH_MAX || parser->paths.size > MAX_PATHS_BYTES)
      return "the paths of its sources are too long";
    AUTO_BUFFER struct buffer whole = {0};
    buffer_format(&whole, "%s%s%s", root, *root && root[root_bytes - 1] != '/' ? "/" : "", url);
    AUTO_FREE char *path =
        whole.failed ? NULL : script_url_resolve(parser->base, (const char *)whole.data);
    offset = parser->paths.size;
    if (!path || !buffer_append_string(&parser->paths, path)) return NO_MEMORY;
  }
  return VECTOR_PUSH(&parser->sources, offset) ? NULL : NO_MEMORY;
}

// Each digit of base 64 has five bits, the lowest first, and a sixth that says that more follow.
// The number's lowest bit is its sign.
static bool take_number(const char **text, int64_t *number) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  int64_t bits = 0;
  for (int shift = 0; shift <= 30; shift += 5) {
    const char *digit = memchr(digits, **text, sizeof digits - 1);
    if (!digit) return false;
    ++*text;
    bits |= ((digit - digits) & 31) << shift;
    if ((digit - digits) & 32) continue;
    *number = bits & 1 ? -(bits >> 1) : bits >> 1;
    return true;
  }
  return false;
}

// Each field is a change to that of the last segment. Returns how many there were, or zero.
static size_t take_segment(const char **text, int64_t *fields) {
  size_t count = 0;
  for (int64_t change; **text && **text != ',' && **text != ';'; count++) {
    if (count == FIELD_COUNT || !take_number(text, &change)) return 0;
    fields[count] += change;
    if (fields[count] < 0 || fields[count] > INT32_MAX) return 0;
  }
  return count == 1 || count >= FIELD_NAME ? count : 0;
}

static const char *add_row(struct parser *parser, struct position_row row) {
  if (parser->rows.count == MAX_SOURCE_MAP_ROWS) return "it has over 4 million mappings";
  if (!row.generated.line) row.generated.column += parser->start.column;
  row.generated.line += parser->start.line;
  return VECTOR_PUSH(&parser->rows, row) ? NULL : NO_MEMORY;
}

static const char *add_mappings(struct parser *parser, const char *text) {
  int64_t fields[FIELD_COUNT] = {0};
  const char *problem = NULL;
  for (uint32_t line = 0; *text && !problem;) {
    if (*text == ';') {
      line++;
      fields[FIELD_COLUMN] = 0;
    }
    if (*text == ';' || *text == ',') {
      text++;
      continue;
    }
    size_t count = take_segment(&text, fields);
    if (!count || (count > 1 && (size_t)fields[FIELD_SOURCE] >= parser->sources.count))
      return BAD_MAPPINGS;
    problem = add_row(
        parser, (struct position_row){
                    {line, fields[FIELD_COLUMN]},
                    {fields[FIELD_LINE], fields[FIELD_SOURCE_COLUMN]},
                    count > 1 ? parser->sources.items[fields[FIELD_SOURCE]] : POSITION_NO_SOURCE});
  }
  return problem;
}

static const char *add_map(struct parser *parser, json_object *map) {
  json_object *sources = member(map, "sources", json_type_array);
  json_object *mappings = member(map, "mappings", json_type_string);
  if (!sources || !mappings) return "it lacks its sources or its mappings";
  const char *root = json_object_get_string(member(map, "sourceRoot", json_type_string)) ?: "";
  const char *problem = NULL;
  parser->sources.count = 0;
  for (size_t i = 0; !problem && i < json_object_array_length(sources); i++)
    problem = add_source(parser, root, json_object_array_get_idx(sources, i));
  return problem ?: add_mappings(parser, json_object_get_string(mappings));
}

static const char *add_section(struct parser *parser, json_object *section) {
  json_object *offset = member(section, "offset", json_type_object);
  json_object *line = member(offset, "line", json_type_int);
  json_object *column = member(offset, "column", json_type_int);
  if (!line || !column || json_object_get_int(line) < 0 || json_object_get_int(column) < 0)
    return "a section lacks its offset";
  parser->start = (struct text_position){json_object_get_int(line), json_object_get_int(column)};
  // The last row of the section before holds no further than this.
  return add_row(parser, (struct position_row){.path = POSITION_NO_SOURCE})
             ?: add_map(parser, member(section, "map", json_type_object));
}

static const char *add_root(struct parser *parser, json_object *root) {
  if (json_object_get_int(json_object_object_get(root, "version")) != 3)
    return "it is not a source map of version 3";
  json_object *sections = member(root, "sections", json_type_array);
  if (!sections) return add_map(parser, root);
  const char *problem = NULL;
  for (size_t i = 0; !problem && i < json_object_array_length(sections); i++)
    problem = add_section(parser, json_object_array_get_idx(sections, i));
  return problem;
}

// Of the rows at one position the last holds, so one with a source goes after one with none.
static int compare_rows(const void *left_row, const void *right_row) {
  const struct position_row *left = left_row, *right = right_row;
  return text_position_compare(left->generated, right->generated)
             ?: COMPARE(left->path != POSITION_NO_SOURCE, right->path != POSITION_NO_SOURCE);
}

static void sort_rows(struct parser *parser) {
  for (size_t i = 1; i < parser->rows.count; i++) {
    if (compare_rows(&parser->rows.items[i - 1], &parser->rows.items[i]) > 0)
      return VECTOR_SORT(&parser->rows, compare_rows);
  }
}

static bool skip_prefix(struct cursor *text, const char *prefix) {
  return text->left >= strlen(prefix) && !memcmp(text->at, prefix, strlen(prefix)) &&
         cursor_take(text, strlen(prefix));
}

// A server may put a line in front, which keeps a browser from running the map as a script.
static json_object *parse_json(struct cursor text) {
  skip_prefix(&text, TEXT_BYTE_ORDER_MARK);
  if (skip_prefix(&text, ")]}'"))
    while (text.left && cursor_u8(&text) != '\n') continue;
  json_tokener *tokener = text.left ? json_tokener_new_ex(MAX_JSON_DEPTH) : NULL;
  if (!tokener) return NULL;
  json_object *root = json_tokener_parse_ex(tokener, (const char *)text.at, (int)text.left);
  json_tokener_free(tokener);
  return root;
}

const char *source_map_parse(struct cursor text, const char *base, struct buffer *table) {
  if (text.left > MAX_SOURCE_MAP_BYTES) return "it has over 64 MiB";
  json_object *root = parse_json(text);
  if (!root) return "it is not JSON in UTF-8";
  struct parser parser = {.base = base};
  const char *problem = add_root(&parser, root);
  json_object_put(root);
  if (!problem) {
    sort_rows(&parser);
    buffer_append(table, &(uint32_t){parser.rows.count}, sizeof(uint32_t));
    buffer_append(table, parser.rows.items, parser.rows.count * sizeof *parser.rows.items);
    buffer_append(table, parser.paths.data, parser.paths.size);
  }
  VECTOR_FREE(&parser.rows);
  VECTOR_FREE(&parser.sources);
  buffer_deinit(&parser.paths);
  return problem ?: table->failed ? NO_MEMORY : NULL;
}

const char *source_map_parse_data_url(char *url, const char *base, struct buffer *table) {
  char *data = url;
  const char *type = strsep(&data, ",");
  if (!data) return "its URL has no data";
  script_url_decode(data);
  size_t length = strlen(data);
  if (!strcasestr(type, ";base64")) return source_map_parse(cursor_over(data, length), base, table);
  // A URL may leave out the padding.
  AUTO_BUFFER struct buffer padded = {0};
  buffer_format(&padded, "%s%.*s", data, (int)(-length % 4), "===");
  if (padded.failed) return NO_MEMORY;
  int bytes = b64_pton((const char *)padded.data, (uint8_t *)data, length);
  return bytes < 0 ? "its URL is not in base 64"
                   : source_map_parse(cursor_over(data, bytes), base, table);
}

// The bounds of a line of the code, without its ending.
struct code_line {
  uint32_t number;
  size_t start, end;
};

static void find_end(const struct script_code *code, struct code_line *line) {
  line->end = line->start;
  while (line->end < code->length && !script_code_is_line_end(script_code_at(code, line->end)))
    line->end++;
}

static void move_to_line(const struct script_code *code, struct code_line *line, uint32_t number) {
  for (; line->number < number && line->end < code->length; line->number++) {
    line->start = line->end + 1;
    line->start += line->start < code->length && script_code_at(code, line->end) == '\r' &&
                   script_code_at(code, line->start) == '\n';
    find_end(code, line);
  }
}

static bool is_letter(uint16_t unit) { return unit < 0x80 && isalpha(unit); }

// Some tools give a row to each character, or split a name in which they have replaced a part.
static bool row_fits(const struct script_code *code, const struct code_line *line,
                     const struct position_row *row, const struct position_row *last) {
  size_t at = line->start + row->generated.column;
  if (row->generated.line != line->number || at > line->end) return false;
  if (last && last->generated.line == line->number &&
      last->generated.column + 1 >= row->generated.column)
    return true;
  return at == line->start || at == line->end || !is_letter(script_code_at(code, at - 1)) ||
         !is_letter(script_code_at(code, at));
}

bool source_map_fits(const struct position_table *table, const struct script_code *code) {
  enum { MISFITS_PER_HUNDRED = 2 };
  struct code_line line = {0};
  find_end(code, &line);
  size_t misfits = 0;
  for (size_t i = 0; i < table->row_count; i++) {
    const struct position_row *row = &table->rows[i];
    move_to_line(code, &line, row->generated.line);
    misfits += row->path != POSITION_NO_SOURCE && !row_fits(code, &line, row, i ? row - 1 : NULL);
  }
  return misfits * 100 <= table->row_count * MISFITS_PER_HUNDRED;
}
