#include "src/profiling/runtimes/v8/jit_names.h"

#include "test/unit/unit.h"

TEST(a_name_from_a_map_is_split_into_its_function_and_place) {
  static const struct {
    const char *name, *function, *file;
    uint32_t line;
  } cases[] = {
      {"JS:*parse /app/main.js:12:5", "parse", "/app/main.js", 12},
      {"JS:~GET /cart /app/main.js:3:1", "GET /cart", "/app/main.js", 3},
      {"JS:+'GET /search /my app/main.js:4:1", "GET /search", "/my app/main.js", 4},
      {"JS:^GET /cart [eval]:1:9", "GET /cart", "[eval]", 1},
      {"JS:^GET /cart :1:9", "GET /cart", "", 1},
      {"JS:*get size node:internal/util:7:2", "get size", "node:internal/util", 7},
      {"JS:**all /app/main.js:2:2", "*all", "/app/main.js", 2},
      {"JS:*f file:///my%20app/m.mjs?v=2:8:3", "f", "/my app/m.mjs", 8},
      {"JS:* /app/main.js:12:5", "anonymous@main.js:12:5", "/app/main.js", 12},
      {"JS:* /app/main.js:12:40", "anonymous@main.js:12:40", "/app/main.js", 12},
      {"Script:~ /app/main.js:1:1", "top-level@main.js", "/app/main.js", 1},
      {"LazyCompile:~ /app/main.js:12", "anonymous@main.js:12", "/app/main.js", 12},
  };
  AUTO_BUFFER struct buffer scratch = {0};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    AUTO_FREE char *name = strdup(cases[i].name);
    struct jit_name split = {name, .file = ""};
    assert_true(v8_split_jit_name(name, &split, &scratch));
    assert_string_equal(split.function, cases[i].function);
    assert_string_equal(split.file, cases[i].file);
    assert_int_equal(split.line, cases[i].line);
  }
}
