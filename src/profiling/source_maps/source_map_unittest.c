#include "src/profiling/source_maps/source_map.h"

#include "src/base/text.h"
#include "src/profiling/source_maps/script_url.h"
#include "test/unit/unit.h"

#define BASE "/app/dist/main.js.map"
#define MAP(rest) "{\"version\": 3, " rest "}"
#define ONE_SOURCE(mappings) MAP("\"sources\": [\"a.ts\"], \"mappings\": \"" mappings "\"")

static struct script_code code_of(const char *text) {
  return (struct script_code){(const uint8_t *)text, strlen(text), false};
}

static const char *parse(const char *text, struct buffer *bytes) {
  return source_map_parse(cursor_over(text, strlen(text)), BASE, bytes);
}

// Positions count from zero.
static void check_table(const struct buffer *bytes, uint32_t line, uint32_t column,
                        const char *expected) {
  struct position_table table;
  assert_true(position_table_init(&table, bytes));
  struct original_position found =
      position_table_find(&table, (struct text_position){line, column});
  AUTO_BUFFER struct buffer text = {0};
  assert_string_equal(found.path ? buffer_format(&text, "%s:%u:%u", found.path, found.position.line,
                                                 found.position.column)
                                 : "",
                      expected);
}

static void check(const char *map, uint32_t line, uint32_t column, const char *expected) {
  AUTO_BUFFER struct buffer bytes = {0};
  assert_string_equal(parse(map, &bytes) ?: "", "");
  check_table(&bytes, line, column, expected);
}

TEST(a_row_holds_up_to_the_next_or_the_end_of_its_line) {
  const char *map = MAP(
      "\"sources\": [\"../src/a.ts\", null, \"b.ts\"], \"mappings\": \"IAYE,MEgBAA,E,EDAA;;ADDA\"");
  check(map, 0, 3, "");
  check(map, 0, 4, "/app/src/a.ts:12:2");
  check(map, 0, 9, "/app/src/a.ts:12:7");
  check(map, 0, 10, "/app/dist/b.ts:28:2");
  check(map, 0, 12, "");
  check(map, 0, 14, "");
  check(map, 1, 0, "");
  check(map, 2, 0, "/app/src/a.ts:27:2");
  check(map, 3, 0, "");
}

TEST(rows_may_come_in_any_order) {
  check(ONE_SOURCE("UAKA,VALA"), 0, 0, "/app/dist/a.ts:0:0");
  check(ONE_SOURCE("UAKA,VALA"), 0, 10, "/app/dist/a.ts:5:0");
}

TEST(a_sections_column_moves_only_its_first_line) {
  const char
      *map = MAP("\"sections\": [{\"offset\": {\"line\": 0, \"column\": 0}, \"map\": " ONE_SOURCE(
          "AAAA") "},"
                  "{\"offset\": {\"line\": 0, \"column\": 20}, \"map\": " MAP(
                      "\"sources\": [\"b.ts\"], \"mappings\": \"EAEA;AACA\"") "}]");
  check(map, 0, 19, "/app/dist/a.ts:0:19");
  check(map, 0, 21, "");
  check(map, 0, 22, "/app/dist/b.ts:2:0");
  check(map, 1, 0, "/app/dist/b.ts:3:0");
}

TEST(the_root_goes_before_each_source) {
  check(MAP("\"sourceRoot\": \"../src\", \"sources\": [\"a.ts\"], \"mappings\": \"AAAA\""), 0, 0,
        "/app/src/a.ts:0:0");
  check(
      MAP("\"sourceRoot\": \"file:///my%20src/\", \"sources\": [\"a.ts\"], \"mappings\": \"AAAA\""),
      0, 0, "/my src/a.ts:0:0");
}

TEST(a_map_reads_the_same_however_it_was_saved) {
  check(TEXT_BYTE_ORDER_MARK ONE_SOURCE("AACA") "\r\n", 0, 0, "/app/dist/a.ts:1:0");
  check(")]}'\r\n" ONE_SOURCE("AACA"), 0, 0, "/app/dist/a.ts:1:0");
  check(MAP("\"sourcesContent\": [\"\\ud800\\u0000\"],\r\n\"sources\": [\"a.ts\"], \"mappings\": "
            "\"AACA\""),
        0, 0, "/app/dist/a.ts:1:0");
}

TEST(a_data_url_may_be_in_base_64_or_percent_encoded) {
  static const char *const urls[] = {
      "data:application/json;charset=utf-8;base64,"
      "eyJ2ZXJzaW9uIjozLCJzb3VyY2VzIjpbImEudHMiXSwibWFwcGluZ3MiOiJBQUNBIn0=",
      "data:application/json;base64,"
      "eyJ2ZXJzaW9uIjozLCJzb3VyY2VzIjpbImEudHMiXSwibWFwcGluZ3MiOiJBQUNBIn0",
      "data:application/"
      "json,%7B%22version%22:3,%22sources%22:[%22a.ts%22],%22mappings%22:%22AACA%22}"};
  for (size_t i = 0; i < COUNT_OF(urls); i++) {
    AUTO_FREE char *url = strdup(urls[i]);
    AUTO_BUFFER struct buffer bytes = {0};
    assert_null(source_map_parse_data_url(url, BASE, &bytes));
    check_table(&bytes, 0, 0, "/app/dist/a.ts:1:0");
  }
}

TEST(a_damaged_map_is_refused_with_its_cause) {
  static const char *const cases[][2] = {
      {"", "not JSON"},
      {"{\"version\": 3, \"sources\": [", "not JSON"},
      {"[3]", "version 3"},
      {MAP("\"sources\": []"), "lacks"},
      {MAP("\"sections\": [{\"map\": {}}]"), "offset"},
      {ONE_SOURCE("AA"), "damaged"},
      {ONE_SOURCE("AAAAAA"), "damaged"},
      {ONE_SOURCE("ACAA"), "damaged"},
      {ONE_SOURCE("AADA"), "damaged"},
      {ONE_SOURCE("AAAg"), "damaged"},
      {ONE_SOURCE("AAAgggggggB"), "damaged"},
      {ONE_SOURCE("AA A"), "damaged"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    AUTO_BUFFER struct buffer bytes = {0};
    const char *problem = parse(cases[i][0], &bytes) ?: "";
    assert_contains(problem, cases[i][1]);
  }
}

TEST(a_map_fits_only_the_code_that_it_was_made_for) {
  AUTO_BUFFER struct buffer bytes = {0};
  struct position_table table;
  assert_null(parse(ONE_SOURCE("AAAA,SAAS;EACP,OAAO"), &bytes));
  assert_true(position_table_init(&table, &bytes));
  static const char *const codes[] = {"function add() {\n  return one; }",
                                      "function add() {\r\n  return one; }",
                                      "\nfunction add() {\n  return one; }", "function add() {",
                                      "async function add() {\n  return one; }"};
  for (size_t i = 0; i < COUNT_OF(codes); i++) {
    struct script_code code = code_of(codes[i]);
    assert_int_equal(source_map_fits(&table, &code), i < 2);
  }
}

TEST(only_a_comment_at_the_end_names_the_map) {
  static const char *const cases[][2] = {
      {"f()\n//# sourceMappingURL=a.map", "a.map"},
      {"f();//@ sourceMappingURL=a.map \r\n\r\n", "a.map"},
      {"//# sourceMappingURL=old.map\n//# sourceMappingURL=a.map\n//# sourceURL=a.js\n}});",
       "a.map"},
      {"//# sourceMappingURL=a.map\nf()\n", ""},
      {"x = '\\n//# sourceMappingURL=a.map'", ""},
      {"//# sourceMappingURL=", ""},
      {"\n", ""},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    struct script_code code = code_of(cases[i][0]), url = script_code_find_map_url(&code);
    AUTO_BUFFER struct buffer text = {0};
    script_code_append(&url, &text);
    assert_true(buffer_append(&text, "", 1));
    assert_string_equal((const char *)text.data, cases[i][1]);
  }
}

TEST(a_file_equals_its_code_in_either_encoding) {
  static const uint16_t units[] = {'a', 0xe9, 0xd83d, 0xde00};
  struct script_code wide = {(const uint8_t *)units, COUNT_OF(units), true},
                     narrow = code_of("a\xe9");
  AUTO_BUFFER struct buffer file = {0};
  buffer_format(&file, TEXT_BYTE_ORDER_MARK "aé");
  assert_true(script_code_equals_file(&narrow, &file));
  assert_false(script_code_equals_file(&wide, &file));
  buffer_format(&file, "aé😀");
  assert_true(script_code_equals_file(&wide, &file));
  assert_false(script_code_equals_file(&narrow, &file));
}

TEST(urls_lead_to_paths) {
  static const char *const cases[][2] = {
      {"a%20b.ts", "/app/dist/a b.ts"},
      {"100% #1.ts", "/app/dist/100% #1.ts"},
      {"./x/../../src//a.vue?type=script", "/app/src/a.vue"},
      {"../../../a.ts", "/a.ts"},
      {"/src/a.ts", "/src/a.ts"},
      {"file://localhost/src/%C3%A9.ts#x", "/src/é.ts"},
      {"webpack://shop/./src/a.ts?1f2e", "src/a.ts"},
      {"webpack:///../../lib/a.ts", "../../lib/a.ts"},
      {"https://example.org/a.ts", "https://example.org/a.ts"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    AUTO_FREE char *path = script_url_resolve(BASE, cases[i][0]);
    assert_string_equal(path, cases[i][1]);
  }
}
