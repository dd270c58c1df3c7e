#include "src/profiling/runtimes/php/build.h"

#include <stdio.h>
#include <string.h>

#include "src/base/macros.h"

// Extensions are built for a version, so no update of it moves these fields.
static const struct known_layout {
  __u16 major, minor;
  const char *id;  // By which an extension is checked. A build with other structures has another.
  struct php_layout layout;
} known_layouts[] = {
#include "src/profiling/runtimes/php/known_layouts.inc"
};

struct strings {
  const char *bytes;
  size_t size;
};

static bool has_string(struct strings strings, const char *text) {
  return strings.bytes && memmem(strings.bytes, strings.size, text, strlen(text) + 1);
}

// From the header that it sends, such as "X-Powered-By: PHP/7.4.33".
static void find_version(struct strings strings, struct script_build *build) {
  static const char header[] = "X-Powered-By: PHP/";
  const char *found =
      strings.bytes ? memmem(strings.bytes, strings.size, header, strlen(header)) : NULL;
  char version[8] = "";
  if (found)
    memcpy(
        version, found + strlen(header),
        MIN(sizeof version - 1, (size_t)(strings.bytes + strings.size - found) - strlen(header)));
  script_build_set_version(build, version);
}

bool php_build_recognize(const struct runtime_file *file, struct runtime_layout *layout) {
  if (!file->has_function(file, "zend_call_function")) return false;
  struct file_section text = file->find_section(file, ".text"),
                      constants = file->find_section(file, ".rodata");
  struct strings strings = {
      constants.size ? file->read(file, constants.address, constants.size) : NULL, constants.size};
  struct php_build build;
  memset(&build, 0, sizeof build);  // Layouts are compared as bytes.
  find_version(strings, &build.script);
  build.globals = runtime_file_find_variable(file, file->find_symbol(file, "executor_globals"));
  build.loop = file->find_symbol(file, "execute_ex");
  build.is_thread_safe = file->find_symbol(file, "executor_globals_offset") != 0;
  build.script.code_start = text.address;
  build.script.code_end = text.address + text.size;
  for (size_t i = 0; i < COUNT_OF(known_layouts) && build.globals.address && build.loop; i++) {
    if (known_layouts[i].major != build.script.major ||
        known_layouts[i].minor != build.script.minor || !has_string(strings, known_layouts[i].id))
      continue;
    build.script.is_known = true;
    build.layout = known_layouts[i].layout;
  }
  memcpy(layout->words, &build, sizeof build);
  return true;
}

const char *php_build_known_versions(char *text, size_t size) {
  const struct known_layout *last = &known_layouts[COUNT_OF(known_layouts) - 1];
  snprintf(text, size, "%u.%u to %u.%u", known_layouts->major, known_layouts->minor, last->major,
           last->minor);
  return text;
}
