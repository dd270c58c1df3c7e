#include "src/profiling/jit/jit_name.h"

#include "src/base/text.h"

static size_t prefix_length(const char *name, const char *const *prefixes) {
  for (; *prefixes; prefixes++)
    if (text_starts_with(name, *prefixes)) return strlen(*prefixes);
  return 0;
}

static const char *const javascript_kinds[] = {
    "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:", NULL};

bool jit_name_is_javascript(const char *name) { return prefix_length(name, javascript_kinds); }

// Cuts a separator and a number off the end of the text. Zero if it does not end so.
static uint32_t cut_number(char *text, char separator) {
  char *last = strrchr(text, separator);
  uint64_t number;
  if (!last || !text_to_number(last + 1, &number)) return 0;
  *last = '\0';
  return MIN(number, INT32_MAX);
}

// Both a function's name and a path may hold spaces.
static char *find_space_before_file(char *text) {
  static const char *const starts[] = {" /", " file://", " node:", NULL};
  for (char *space = strchr(text, ' '); space; space = strchr(space + 1, ' '))
    if (prefix_length(space, starts)) return space;
  return strrchr(text, ' ');
}

static struct jit_name split_javascript(char *text) {
  struct jit_name name = {.file = "", .role = *text == '~' ? ROLE_INTERPRETED : ROLE_COMPILED};
  text += strspn(text, "~^+*'");
  char *space = find_space_before_file(text);
  if (space) {
    *space++ = '\0';
    uint32_t last = cut_number(space, ':');
    name.line = cut_number(space, ':') ?: last;
    name.file = space + (text_starts_with(space, "file://") ? strlen("file://") : 0);
  }
  name.function = *text ? text : "(anonymous)";
  return name;
}

struct jit_name jit_name_split(char *name) {
  // The last are the stubs of Python's -X perf.
  static const char *const runtime_kinds[] = {
      "Builtin:", "BytecodeHandler:", "Stub:", "Handler:", "py::", NULL};
  uint32_t line = cut_number(name, '\t');
  char *tab = line ? strchr(name, '\t') : NULL;
  if (tab) *tab = '\0';
  size_t kind_length = prefix_length(name, javascript_kinds);
  if (prefix_length(name, runtime_kinds)) return (struct jit_name){name, "", 0, ROLE_RUNTIME};
  if (!kind_length) {
    return tab ? (struct jit_name){name, tab + 1, line, ROLE_COMPILED}
               : (struct jit_name){name, "", 0, ROLE_PLAIN};
  }
  struct jit_name split = split_javascript(name + kind_length);
  // A line of another file is that of an inlined function.
  if (tab &&
      !strcmp(tab + 1 + (text_starts_with(tab + 1, "file://") ? strlen("file://") : 0), split.file))
    split.line = line;
  return split;
}
