#include "src/profiling/runtimes/readers.h"

#include "src/profiling/runtimes/runtimes.h"

#define DECLARE(name) extern const struct reader_operations name##_reader;
EACH_RUNTIME_READER(DECLARE)

bool runtime_readers_add_all(struct unwinder *unwinder) {
  unwinder->cache.context.is_precompiled = runtimes_is_precompiled;
  unwinder->cache.context.split_jit_name = runtimes_split_jit_name;
#define ADD(name) &&unwinder_add_reader(unwinder, RUNTIME_ID(name), &name##_reader)
  return true EACH_RUNTIME_READER(ADD);
}
