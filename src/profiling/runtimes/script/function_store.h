// The functions that chains have described, and the locations in them. It belongs to the unwinder's
// thread, and all zeros is an empty one.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/modules/module.h"
#include "src/profiling/runtimes/script/chain.h"

struct script_functions {
  struct hash_map by_key;
  size_t bytes;
  uint64_t swept_at_ns;
};

// Each part is a terminated string. The result may be in `name`.
typedef const char *script_namer(const char *const *parts, int32_t number, struct buffer *name);

// The source of a chain. A process can choose its fingerprints, so each has its own.
struct script_reading {
  struct script_functions *functions;
  struct module_context *context;
  uint64_t process_serial;
  script_namer *make_name;
  const char *native_file;  // What stands as the file of a function that has none.
};

// Takes the parts that follow a SCRIPT_FUNCTION.
void script_functions_add(const struct script_reading *reading, struct script_record head,
                          struct cursor *chain);

// Zero if the frame's function was not described.
uint32_t script_functions_locate(const struct script_reading *reading, struct script_record frame);

// Forgets those that are no longer in use, which would be described again before their next use.
void script_functions_sweep(struct script_functions *functions, struct module_context *context);
void script_functions_clear(struct script_functions *functions, struct module_context *context);
