// Reads CPython's objects during an inspection. Each function checks the types that it relies on,
// and gives zero for anything else.
#pragma once

#include "src/profiling/runtimes/inspection.h"
#include "src/profiling/runtimes/python/build.h"

struct python_objects {
  struct inspection *inspection;
  struct python_build build;  // Placed.
  const struct python_object_layout *layout;
  uint64_t runtime;      // _PyRuntime.
  uint64_t interpreter;  // The main one.
};

// False unless the build is known, and has started.
bool python_objects_open(struct python_objects *objects, struct inspection *inspection);

static inline uint64_t python_word(const struct python_objects *objects, uint64_t address) {
  return inspection_word(objects->inspection, address);
}

// The word that follows an object's head.
static inline uint64_t python_first_field(const struct python_objects *objects, uint64_t object) {
  return python_word(objects, object + objects->layout->head_bytes);
}

bool python_is_a(const struct python_objects *objects, uint64_t object, const char *type);

// The items of a dictionary, in turn. The cursor starts as zeros, but for the dictionary.
struct python_items {
  uint64_t dict;
  uint64_t key, value;
  uint64_t entries, entry_bytes, values, count, index;
};
bool python_items_next(const struct python_objects *objects, struct python_items *items);

// A variable of a module that has been imported.
uint64_t python_global(const struct python_objects *objects, const char *module, const char *name);
// For an instance of a class.
uint64_t python_attribute(const struct python_objects *objects, uint64_t object, const char *name);

uint64_t python_number(const struct python_objects *objects, uint64_t object);
void python_append_text(const struct python_objects *objects, uint64_t object,
                        size_t max_characters, struct buffer *out);
