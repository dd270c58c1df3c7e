// The code objects that chains have described, and the locations in them. It belongs to the
// unwinder's thread, and all zeros is an empty one.
#pragma once

#include "src/profiling/modules/module.h"
#include "src/profiling/runtimes/python/chain.h"

struct python_codes {
  struct hash_map by_key;
  size_t bytes;
  uint64_t swept_at_ns;
};

// The source of a chain. A process can choose its fingerprints, so each has its own.
struct python_reading {
  struct python_codes *codes;
  struct module_context *context;
  uint64_t process_serial;
  uint32_t minor;
};

// Takes the three parts that follow a PYTHON_CODE.
void python_codes_add(const struct python_reading *reading, struct python_record head,
                      struct cursor *chain);

// For a frame that the interpreter inserts for its own ends.
#define PYTHON_NO_FRAME UINT32_MAX

// As a frame's number, for one whose line is not known.
#define PYTHON_NO_OFFSET INT32_MAX

// The location of a PYTHON_FRAME. Zero if its code was not described.
uint32_t python_codes_locate(const struct python_reading *reading, struct python_record frame);

// Forgets the code that is no longer in use, which would be described again before its next use.
void python_codes_sweep(struct python_codes *codes, struct module_context *context);
void python_codes_clear(struct python_codes *codes, struct module_context *context);
