#include "src/profiling/runtimes/runtimes.h"

#include <fnmatch.h>

#define ENTRY(name) &name##_runtime,
const struct runtime *const runtimes[RUNTIME_ID_LIMIT] = {&(const struct runtime){0},
                                                          EACH_RUNTIME(ENTRY)};

uint32_t runtimes_guess_from_path(const char *path) {
  for (uint32_t id = 0; id < RUNTIME_ID_LIMIT; id++) {
    const char *glob = runtimes[id]->file_glob;
    if (glob && !fnmatch(glob, text_last_path_part(path), FNM_EXTMATCH)) return id;
  }
  return RUNTIME_NONE;
}

bool runtimes_is_precompiled(const char *path) {
  const char *suffix = strrchr(path, '.') ?: "";
  RUNTIMES_EACH (runtime)
    if (runtime->precompiled_suffix && !strcmp(suffix, runtime->precompiled_suffix)) return true;
  return false;
}

struct jit_name runtimes_split_jit_name(char *name, struct buffer *scratch) {
  struct jit_name split = {name, .file = ""};
  uint32_t line = jit_name_cut_number(name, '\t');
  char *tab = line ? strchr(name, '\t') : NULL;
  if (tab) {
    *tab = '\0';
    split = (struct jit_name){name, tab + 1, line, ROLE_COMPILED};
  }
  RUNTIMES_EACH (runtime)
    if (runtime->split_jit_name && runtime->split_jit_name(name, &split, scratch)) break;
  return split;
}

uint64_t runtimes_jit_line_shift(const char *name) {
  uint64_t shift = 0;
  RUNTIMES_EACH (runtime) shift += runtime->jit_line_shift ? runtime->jit_line_shift(name) : 0;
  return shift;
}

const char *runtimes_naming_advice(struct buffer *text) {
  buffer_clear(text);
  RUNTIMES_EACH (runtime) {
    if (!runtime->naming_advice) continue;
    buffer_append_format(
        text, text->size ? ",\nand %s" : "Have the runtime write a JIT map or a jitdump. Start %s",
        runtime->naming_advice);
  }
  return buffer_append_string(text, ".") ? (const char *)text->data : "";
}
