// How the functions of one script appear in a trace: their names, and their files and lines, which
// are those of the script's source map if it has one. It belongs to the unwinder's thread.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/source_maps/position_table.h"
#include "src/profiling/unwind/runtime_reader.h"

// What V8 knows of a script. Nothing of it is kept.
struct script_facts {
  const char *name;    // A path, a URL, "node:fs" or empty, in UTF-8.
  struct cursor code;  // The whole source, as V8 stores it. Empty if it could not be read.
  bool is_two_byte;    // Whether that is UTF-16, and not Latin-1.
};

struct script_places {
  char *path;
  struct position_table map;  // Empty unless it has a source map that fits its code.
  struct buffer map_bytes;
  struct module_context *context;
  // Whether a loader has made the code from the file at `path`, whose lines are then not the
  // code's.
  bool is_transformed;
};

// Asks the helper if the code names a source map. False when out of memory.
bool script_places_init(struct script_places *places, struct runtime_reader *reader,
                        const struct address_space *space, const struct script_facts *facts);
void script_places_deinit(struct script_places *places);

// Defines the location of a function that starts at `start` and is running at `at`, which is null
// if unknown. The name is empty if the function has none. The caller retires the location. Zero
// when out of memory.
uint32_t script_places_add_location(const struct script_places *places,
                                    struct definition_writer *writer, const char *name,
                                    struct text_position start, const struct text_position *at,
                                    enum frame_role role);
