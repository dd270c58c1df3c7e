#include "src/profiling/runtimes/python/build.h"

#include <ctype.h>
#include <string.h>

#include "src/base/macros.h"

struct known_layout {
  __u32 minor;
  bool is_free_threaded;
  struct python_layout fixed;
  // From 3.13, _PyRuntime starts with a table of offsets, which may differ between two updates of
  // one version. These say where in that table a field's offset is.
  struct python_layout published;
};

static const struct known_layout known_layouts[] = {
#include "src/profiling/runtimes/python/known_layouts.inc"
};

// That table starts like this in every version.
struct published_offsets {
  char cookie[8];
  uint64_t version;
  uint64_t is_free_threaded;
};

static __u32 minor_of(uint64_t version) { return version >> 24 == 3 ? version >> 16 & 0xff : 0; }

// From the tag in the names of its cached bytecode, such as "cpython-311". Python 2 has none.
static uint32_t find_tagged_minor(const struct runtime_file *file) {
  static const char prefix[] = "cpython-3";
  struct file_section section = file->find_section(file, ".rodata");
  const uint8_t *strings = section.size ? file->read(file, section.address, section.size) : NULL;
  const uint8_t *at = strings ? memmem(strings, section.size, prefix, strlen(prefix)) : NULL;
  uint32_t minor = 0;
  for (at = at ? at + strlen(prefix) : NULL; at && at < strings + section.size && isdigit(*at);)
    minor = minor * 10 + *at++ - '0';
  return minor;
}

// Before Py_Version, a version shows in the functions that it was the first to have.
static __u32 find_minor(const struct runtime_file *file) {
  static const char *const first_had[] = {"Py_NewRef", "PyFrame_GetCode",
                                          "PyConfig_InitPythonConfig"};
  __u64 address = file->find_symbol(file, "Py_Version");
  const void *bytes = address ? file->read(file, address, sizeof(uint64_t)) : NULL;
  uint64_t version;
  if (bytes) return minor_of(*(uint64_t *)memcpy(&version, bytes, sizeof version));
  for (__u32 i = 0; i < COUNT_OF(first_had); i++)
    if (file->find_symbol(file, first_had[i])) return 10 - i;
  return find_tagged_minor(file) ?: 7;
}

static bool apply_published(const struct runtime_file *file, const struct known_layout *known,
                            struct python_build *build) {
  enum { FIELD_COUNT = sizeof build->layout / sizeof(__u32) };
  __u32 fields[FIELD_COUNT], places[FIELD_COUNT];
  memcpy(fields, &known->fixed, sizeof fields);
  memcpy(places, &known->published, sizeof places);
  for (size_t i = 0; i < FIELD_COUNT; i++) {
    if (!places[i]) continue;
    const void *offset = file->read(file, build->runtime + places[i], sizeof *fields);
    if (!offset) return false;
    memcpy(&fields[i], offset, sizeof *fields);
  }
  memcpy(&build->layout, fields, sizeof fields);
  return true;
}

static struct python_build find_build(const struct runtime_file *file, __u64 runtime) {
  struct python_build build = {.runtime = runtime};
  if (!runtime) return (struct python_build){.minor = find_tagged_minor(file)};
  struct published_offsets table = {0};
  const void *start = file->read(file, build.runtime, sizeof table);
  if (start && !memcmp(start, "xdebugpy", sizeof table.cookie)) memcpy(&table, start, sizeof table);
  build.minor = minor_of(table.version) ?: find_minor(file);
  for (size_t i = 0; i < COUNT_OF(known_layouts) && !build.is_known; i++) {
    const struct known_layout *known = &known_layouts[i];
    build.is_known = known->minor == build.minor &&
                     known->is_free_threaded == (table.is_free_threaded != 0) &&
                     apply_published(file, known, &build);
  }
  if (!build.is_known) return (struct python_build){.minor = build.minor};
  build.code_type = file->find_symbol(file, "PyCode_Type");
  build.loop = file->find_symbol(file, "_PyEval_EvalFrameDefault");
  return build;
}

// A file with no symbols still has the section.
bool python_build_recognize(const struct runtime_file *file, struct runtime_layout *layout) {
  __u64 section = file->find_section(file, ".PyRuntime").address;
  if (!section && !file->has_function(file, "_PyEval_EvalFrameDefault") &&
      !file->has_function(file, "PyEval_EvalFrameEx"))
    return false;
  struct python_build build = find_build(file, file->find_symbol(file, "_PyRuntime") ?: section);
  memcpy(layout->words, &build, sizeof build);
  return true;
}
