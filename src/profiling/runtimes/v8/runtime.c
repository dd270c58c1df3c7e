#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "src/base/file.h"
#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/runtimes/v8/v8.h"

static bool recognize(const struct runtime_file *file, struct runtime_layout *layout UNUSED) {
  return file->has_function(file, V8_INTERPRETER_BUILTIN);
}

static size_t prefix_length(const char *name, const char *const *prefixes) {
  for (; *prefixes; prefixes++)
    if (text_starts_with(name, *prefixes)) return strlen(*prefixes);
  return 0;
}

static const char *const javascript_kinds[] = {
    "JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:", NULL};

// V8 adds the size of the ELF header that perf puts in front of the code.
static uint64_t jit_line_shift(const char *name) {
  enum { ELF_HEADER_BYTES = 64 };
  return prefix_length(name, javascript_kinds) ? ELF_HEADER_BYTES : 0;
}

static const char *path_of(const char *url) {
  return url + (text_starts_with(url, "file://") ? strlen("file://") : 0);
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
    uint32_t last = jit_name_cut_number(space, ':');
    name.line = jit_name_cut_number(space, ':') ?: last;
    name.file = path_of(space);
  }
  name.function = *text ? text : "(anonymous)";
  return name;
}

static bool split_jit_name(char *name, struct jit_name *split) {
  static const char *const own_kinds[] = {
      "Builtin:", "BytecodeHandler:", "Stub:", "Handler:", NULL};
  if (prefix_length(name, own_kinds)) {
    *split = (struct jit_name){name, "", 0, ROLE_RUNTIME};
    return true;
  }
  size_t kind_length = prefix_length(name, javascript_kinds);
  if (!kind_length) return false;
  struct jit_name dumped = *split;
  *split = split_javascript(name + kind_length);
  // A line of another file is that of an inlined function.
  if (dumped.line && !strcmp(path_of(dumped.file), split->file)) split->line = dumped.line;
  return true;
}

static bool make_variable(char **variable) {
  const char *own = getenv("NODE_OPTIONS") ?: "";
  return asprintf(variable, "NODE_OPTIONS=%s%s" NODE_NAMING_FLAGS, own, *own ? " " : "") >= 0;
}

static size_t count_in(struct cursor words, const char *text) {
  size_t count = 0;
  for (size_t i = 0; i + strlen(text) <= words.left; i++)
    count += !memcmp(words.at + i, text, strlen(text));
  return count;
}

static size_t count_map_flags(struct cursor words) {
  return count_in(words, "--perf-basic-prof") + count_in(words, "--perf_basic_prof");
}

enum { USER_WANTS_MAP = 1, USER_WANTS_LOG = 2 };

// A process that has already ended shows no environment, and is taken to have had our flags.
static uint32_t read_user_flags(struct cursor environment, struct cursor command_line) {
  size_t ours = MIN(count_in(environment, NODE_NAMING_FLAGS), 1);
  bool wants_map = count_map_flags(environment) + count_map_flags(command_line) > ours;
  bool wants_log = count_in(command_line, "--prof") || count_in(command_line, "--log");
  return wants_map * USER_WANTS_MAP | wants_log * USER_WANTS_LOG;
}

// Only V8 starts a map with its builtins.
static bool is_own_map(const char *path) {
  AUTO_BUFFER struct buffer start = {0};
  AUTO_CLOSE int map = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  return map >= 0 && file_read_fd(&start, KIB, map) &&
         count_in(cursor_over(start.data, start.size), " Builtin:");
}

static void remove_logs(const struct launched_process *process) {
  AUTO_BUFFER struct buffer text = {0};
  const char *glob = buffer_format(&text, "isolate-0x*-%d-v8.log", process->pid);
  for (size_t i = 0; i < process->folder_count; i++) {
    DIR *folder = opendir(process->folders[i]);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
      if (!fnmatch(glob, entry->d_name, 0)) unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder) closedir(folder);
  }
}

// The logs go at once. They would show among the program's own files, as in what `npm pack` packs.
static void remove_files(const struct launched_process *process) {
  AUTO_BUFFER struct buffer text = {0};
  const char *map = buffer_format(&text, "/tmp/perf-%d.map", process->pid);
  if ((process->user_flags & USER_WANTS_MAP) || !is_own_map(map)) return;
  if (!(process->user_flags & USER_WANTS_LOG)) remove_logs(process);
  if (process->is_recording_over) unlink(map);
}

const struct runtime v8_runtime = {
    .language = "JavaScript",
    .names = &v8_names,
    .recognize = recognize,
    .split_jit_name = split_jit_name,
    .jit_line_shift = jit_line_shift,
    .make_variable = make_variable,
    .read_user_flags = read_user_flags,
    .remove_files = remove_files,
    .naming_advice = "Node with NODE_OPTIONS=\"" NODE_NAMING_FLAGS "\"",
};
