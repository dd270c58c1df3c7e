// A jitdump and the names in it, and then the same bytes as a JIT's code, whose rules are derived.
#include "src/profiling/disassembly/jit_rule_deriver.h"
#include "src/profiling/jit/jit_dump.h"
#include "src/profiling/jit/jit_history.h"
#include "src/profiling/runtimes/runtimes.h"
#include "test/fuzz/fuzzer.h"

static void take_event(void *history, struct jit_event event, const char *name) {
  AUTO_FREE char *copy = strdup(name);
  AUTO_BUFFER struct buffer parts = {0};
  if (!copy || strchr(name, '\n') || !runtimes_split_jit_name(copy, &parts).function) abort();
  jit_history_name(history, event, name, (struct time_bounds){event.time_ns, event.time_ns});
}

FUZZ() {
  struct jit_history history = {0};
  struct jit_dump dump = jit_dump_read_header(in);
  dump.line_shift = runtimes_jit_line_shift;
  struct cursor records = in;
  if (dump.first_record && cursor_take(&records, dump.first_record))
    jit_dump_read(&dump, &records, dump.first_record, take_event, &history);
  jit_history_deinit(&history);

  struct decoder decoder;
  derived_rules rules = {0};
  if (!decoder_init(&decoder, NULL)) abort();
  decoder.copy = (struct elf_bytes){in.at, in.left, 0x1000};
  if (!jit_rule_deriver_run(&decoder, &(struct code_range){0x1000, .size = in.left}, &rules))
    abort();
  VECTOR_FREE(&rules);
  decoder_deinit(&decoder);
}
