// The text of a JIT map, and the names in it.
#include "src/base/text.h"
#include "src/profiling/symbols/demangle.h"
#include "src/profiling/symbols/jit_map.h"
#include "test/fuzz/fuzzer.h"

FUZZ() {
  AUTO_BUFFER struct buffer scratch = {0};
  struct range_map map = {0};
  jit_map_parse(&map, (const char *)in.at, in.left);
  for (uint64_t address = 0; address < 0x1000; address += 0x100) {
    const struct named_range *range = range_map_find(&map, address);
    if (range) free(text_for_terminal(demangle(range->name, &scratch)));
  }
  range_map_clear(&map);
  if (map.bytes || map.tree) abort();
}
