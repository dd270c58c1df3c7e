#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "src/base/file.h"
#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/runtimes/v8/jit_names.h"
#include "src/profiling/runtimes/v8/v8.h"

static bool recognize(const struct runtime_file *file, struct runtime_layout *layout UNUSED) {
  return file->has_function(file, V8_INTERPRETER_BUILTIN);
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
    .split_jit_name = v8_split_jit_name,
    .jit_line_shift = v8_jit_line_shift,
    .make_variable = make_variable,
    .read_user_flags = read_user_flags,
    .remove_files = remove_files,
    .naming_advice = "Node with NODE_OPTIONS=\"" NODE_NAMING_FLAGS "\"",
};
