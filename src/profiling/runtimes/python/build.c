#include "src/profiling/runtimes/python/build.h"

#include <stdbool.h>
#include <stdint.h>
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

// Before Py_Version, a version shows in the functions that it was the first to have.
static __u32 find_minor(const struct python_source *source) {
  static const char *const first_had[] = {"Py_NewRef", "PyFrame_GetCode",
                                          "PyConfig_InitPythonConfig"};
  __u64 address = source->find_symbol(source, "Py_Version");
  const void *bytes = address ? source->read(source, address, sizeof(uint64_t)) : NULL;
  uint64_t version;
  if (bytes) return minor_of(*(uint64_t *)memcpy(&version, bytes, sizeof version));
  for (__u32 i = 0; i < COUNT_OF(first_had); i++)
    if (source->find_symbol(source, first_had[i])) return 10 - i;
  return source->minor ?: 7;
}

static bool apply_published(const struct python_source *source, const struct known_layout *known,
                            struct python_build *build) {
  enum { FIELD_COUNT = sizeof build->layout / sizeof(__u32) };
  __u32 fields[FIELD_COUNT], places[FIELD_COUNT];
  memcpy(fields, &known->fixed, sizeof fields);
  memcpy(places, &known->published, sizeof places);
  for (size_t i = 0; i < FIELD_COUNT; i++) {
    if (!places[i]) continue;
    const void *offset = source->read(source, build->runtime + places[i], sizeof *fields);
    if (!offset) return false;
    memcpy(&fields[i], offset, sizeof *fields);
  }
  memcpy(&build->layout, fields, sizeof fields);
  return true;
}

struct python_build python_build_find(const struct python_source *source) {
  struct python_build build = {.runtime =
                                   source->find_symbol(source, "_PyRuntime") ?: source->runtime};
  if (!build.runtime) return build;
  struct published_offsets table = {0};
  const void *start = source->read(source, build.runtime, sizeof table);
  if (start && !memcmp(start, "xdebugpy", sizeof table.cookie)) memcpy(&table, start, sizeof table);
  build.minor = minor_of(table.version) ?: find_minor(source);
  for (size_t i = 0; i < COUNT_OF(known_layouts) && !build.is_known; i++) {
    const struct known_layout *known = &known_layouts[i];
    build.is_known = known->minor == build.minor &&
                     known->is_free_threaded == (table.is_free_threaded != 0) &&
                     apply_published(source, known, &build);
  }
  if (!build.is_known) return (struct python_build){.minor = build.minor};
  build.code_type = source->find_symbol(source, "PyCode_Type");
  build.loop = source->find_symbol(source, "_PyEval_EvalFrameDefault");
  return build;
}
