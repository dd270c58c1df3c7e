// The text of a JIT map, and the names in it.
#include "src/base/text.h"
#include "src/profiling/jit/jit_history.h"
#include "src/profiling/symbols/demangle.h"
#include "test/fuzz/fuzzer.h"

FUZZ() {
  AUTO_BUFFER struct buffer scratch = {0}, text = {0};
  struct jit_history history = {0};
  const struct jit_map_look looks[] = {{1, in.left / 2, 1, 2, 2}, {1, in.left, 4, 5, 5}};
  const uint64_t addresses[] = {0, 0x100, 0x120, 0x200, 0x400, UINT64_MAX};
  const char *names[COUNT_OF(addresses)];
  jit_history_add(&history, in, looks, COUNT_OF(looks));
  for (size_t i = 0; i < COUNT_OF(addresses); i++) {
    const struct named_range *function =
        jit_history_find(&history, addresses[i], (struct time_bounds){i, i}).function;
    if (function) free(text_for_terminal(demangle(function->name, &scratch)));
  }
  if (buffer_append(&text, in.at, in.left))
    jit_map_find_sole_names((char *)text.data, text.size, addresses, COUNT_OF(addresses), names);
  jit_history_deinit(&history);
  if (history.present.bytes || history.present.tree || history.former_bytes) abort();
}
