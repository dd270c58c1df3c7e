// A function that is known by its source and not by an address, as those of Python, Java and
// JavaScript are. In a trace, its file stands as its mapping, and a frame's line as its address. So
// a reader that knows nothing of sources still shows them, and all processes share its frames.
#pragma once

#include "src/profiling/modules/definitions.h"

struct source_function {
  uint32_t module, name, file;  // Ids, which are zero when out of memory.
  struct hash_map locations;
};

struct source_function source_function_define(struct definition_writer *writer, const char *name,
                                              const char *file);
void source_function_retire(struct source_function *function, struct definition_writer *writer);

// Defines a location, which the caller retires. It outlasts the function. Zero when out of memory.
uint32_t source_function_add_location(const struct source_function *function,
                                      struct definition_writer *writer, uint32_t line,
                                      enum frame_role role);
// The same for one that the function keeps under a key.
uint32_t source_function_locate(struct source_function *function, struct definition_writer *writer,
                                uint64_t key, uint32_t line, enum frame_role role);

// A location that has only a name, in a module with no file. The caller retires it.
uint32_t source_function_add_label(struct definition_writer *writer, const char *module,
                                   const char *name, enum frame_role role);

// The location of a frame that stands for what we could not read. The name must be a literal.
uint32_t source_function_marker(struct definition_writer *writer, const char *name);
