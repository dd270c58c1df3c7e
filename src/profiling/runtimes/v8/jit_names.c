#include "src/profiling/runtimes/v8/jit_names.h"

#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/source_maps/script_url.h"

static const char *const javascript_kinds[] = {
    "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:", NULL};

const char *v8_name_anonymous(const char *path, uint32_t line, uint32_t column,
                              struct buffer *out) {
  const char *file = text_last_path_part(path);
  if (line == 1 && column == 1) return buffer_format(out, "top-level%s%s", *file ? "@" : "", file);
  if (!line) return buffer_format(out, "anonymous%s%s", *file ? "@" : "", file);
  return buffer_format(out, column ? "anonymous@%s:%u:%u" : "anonymous@%s:%u", file, line, column);
}

static size_t prefix_length(const char *name, const char *const *prefixes) {
  for (; *prefixes; prefixes++)
    if (text_starts_with(name, *prefixes)) return strlen(*prefixes);
  return 0;
}

// V8 adds the size of the ELF header that perf puts in front of the code.
uint64_t v8_jit_line_shift(const char *name) {
  enum { ELF_HEADER_BYTES = 64 };
  return prefix_length(name, javascript_kinds) ? ELF_HEADER_BYTES : 0;
}

// A function's name may hold " /", as in "GET /cart", and a path may hold spaces. But a folder's
// name hardly ever ends with one, so the last word that can start a script's name does.
static char *find_space_before_script(char *text) {
  static const char *const starts[] = {
      " /", " :", " [eval", " [stdin", " [worker eval", " evalmachine.", NULL};
  char *found = NULL;
  for (char *space = strchr(text, ' '); space; space = strchr(space + 1, ' ')) {
    bool is_url = script_url_has_scheme(space + 1) &&
                  (text_starts_with(space, " node:") || strchr(space, ':')[1] == '/');
    if (is_url || prefix_length(space, starts)) found = space;
  }
  return found ?: strrchr(text, ' ');
}

// In place, since a path is never longer than its URL.
static const char *to_path(char *script) {
  AUTO_FREE char *path = script_url_to_path(script);
  return path ? memcpy(script, path, strlen(path) + 1) : script;
}

static struct jit_name split_javascript(char *text, struct buffer *scratch) {
  static const char *const tiers[] = {"~",   "^",   "+'", "*'", "+", "*",
                                      "o+'", "o*'", "o+", "o*", NULL};
  struct jit_name name = {.file = "", .role = *text == '~' ? ROLE_INTERPRETED : ROLE_COMPILED};
  text += prefix_length(text, tiers);
  uint32_t column = 0;
  char *space = find_space_before_script(text);
  if (space) {
    *space++ = '\0';
    uint32_t last = jit_name_cut_number(space, ':'), first = jit_name_cut_number(space, ':');
    name.line = first ?: last;
    column = first ? last : 0;
    name.file = to_path(space);
  }
  name.function = *text ? text : v8_name_anonymous(name.file, name.line, column, scratch);
  return name;
}

bool v8_split_jit_name(char *name, struct jit_name *split, struct buffer *scratch) {
  static const char *const own_kinds[] = {
      "Builtin:", "BytecodeHandler:", "Stub:", "Handler:", NULL};
  if (prefix_length(name, own_kinds)) {
    *split = (struct jit_name){name, "", 0, ROLE_RUNTIME};
    return true;
  }
  size_t kind_length = prefix_length(name, javascript_kinds);
  if (!kind_length) return false;
  AUTO_FREE char *dumped_path = script_url_to_path(split->file);
  uint32_t dumped_line = split->line;
  *split = split_javascript(name + kind_length, scratch);
  // A line of another file is that of an inlined function.
  if (dumped_line && dumped_path && !strcmp(dumped_path, split->file)) split->line = dumped_line;
  return true;
}
