// How the unwinder tells the loop thread what its numbers mean. A stack comes back as ids of
// locations. Beside its stacks a batch holds definitions, which give the meaning of each id that is
// new in it, and end those that are no longer used. An id that has ended may be defined again.
// Modules and names have ids from the same pool.
#pragma once

#include "src/base/buffer.h"
#include "src/base/cursor.h"
#include "src/base/id_pool.h"
#include "src/profiling/helper/image.h"
#include "src/profiling/process/helper_process.h"
#include "src/profiling/symbols/frame_role.h"

#define JIT_MODULE_PATH "[jit]"
#define MARKER_MODULE_PATH "[tperf]"  // For frames that stand for what we could not read.

enum definition_kind { DEFINES_MODULE, DEFINES_NAME, DEFINES_LOCATION, DEFINITION_ENDS };

// Where the look-up at the stop can learn more about a module's frames.
enum lookup_source { LOOKUP_NOTHING, LOOKUP_DWARF, LOOKUP_JIT_MAP };

struct module_definition {
  struct build_id build_id;
  struct image_segment code;  // The file's largest executable segment. Zeros if it has no image.
  enum lookup_source lookup_source;
  struct file_key key;
  // Where it was first seen. The space lasts as long as the batch.
  const struct address_space *space;
  const struct mapping *mapping;    // Null unless it is one of the space's own.
  struct file_identity moved_file;  // Stands in for the mapping of code that was moved.
};

struct location_definition {
  uint32_t module;
  uint32_t name;                      // Zero if it has none.
  uint64_t address;                   // In the module's own terms.
  uint64_t function_offset_plus_one;  // For one with no name, if its function's start is known.
  // A name's id. Zero, like the line, where only the look-up at the stop finds them.
  uint32_t file;
  uint32_t line;
  enum frame_role role;
  uint32_t function_start;  // In the file of a runtime, by its CFI. Otherwise zero.
};

struct definition {
  enum definition_kind kind;
  uint32_t id;
  struct module_definition module;
  struct location_definition location;
  const char *text;  // A module's path, or a name.
};

// The unwinder's side. All zeros is a fresh one.
struct definition_writer {
  struct buffer *out;
  struct id_pool ids;
  VECTOR(uint32_t) retired;
  VECTOR(uint8_t) roles;  // By location, as is the next.
  VECTOR(uint32_t) function_starts;
  struct hash_map markers;  // Locations, by the address of their name.
};

// Starts a batch's definitions, by ending the ids that were retired so far.
void definitions_begin(struct definition_writer *writer, struct buffer *out);
void definition_writer_deinit(struct definition_writer *writer);

// Each function returns the new id, or zero when out of memory.
uint32_t definitions_add_module(struct definition_writer *writer, const char *path,
                                const struct module_definition *module);
uint32_t definitions_add_name(struct definition_writer *writer, const char *name);
uint32_t definitions_add_location(struct definition_writer *writer,
                                  struct location_definition location);

static inline enum frame_role definitions_role(const struct definition_writer *writer,
                                               uint32_t location) {
  return location < writer->roles.capacity ? writer->roles.items[location] : ROLE_PLAIN;
}

static inline uint32_t definitions_function_start(const struct definition_writer *writer,
                                                  uint32_t location) {
  return location < writer->function_starts.capacity ? writer->function_starts.items[location] : 0;
}

// Ends an id when the next batch starts. Zero is ignored.
void definitions_retire(struct definition_writer *writer, uint32_t id);

// Returns the id, or retires it and returns zero when out of memory.
uint32_t definitions_keep_id(struct definition_writer *writer, struct hash_map *map, uint64_t key,
                             uint32_t id);
// Retires every id in the map, and empties it.
void definitions_retire_all(struct definition_writer *writer, struct hash_map *map);

// The reader's side. False at the end.
bool definitions_next(struct cursor *definitions, struct definition *item);
