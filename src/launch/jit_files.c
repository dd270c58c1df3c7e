#include "src/launch/jit_files.h"

#include "src/profiling/runtimes/runtimes.h"

struct noted_process {
  pid_t pid;
  bool maps_runtime[RUNTIME_ID_LIMIT];  // As in a launched_process.
};

static bool add_variable(char ***next, const char *name, const char *value) {
  char *variable;
  if (asprintf(&variable, "%s=%s", name, value) < 0) return false;
  *(*next)++ = variable;
  return true;
}

bool jit_files_init(struct jit_files *files) {
  char **next = files->variables;
  for (uint32_t id = 0; id < RUNTIME_ID_LIMIT; id++) {
    char *variable = NULL;
    if (runtimes[id]->make_variable && !runtimes[id]->make_variable(&variable)) return false;
    const char *folder_variable = variable ? runtimes[id]->folder_variable : NULL;
    if (folder_variable && !getenv(folder_variable)) {
      if (!files->folder.path) jit_folder_init(&files->folder);
      if (!files->folder.path) {
        free(variable);
        continue;
      }
      if (!add_variable(&next, folder_variable, files->folder.path)) return free(variable), false;
    }
    if (!variable) continue;
    *next++ = variable;
    files->is_asked[id] = true;
    const char *const *setting = runtimes[id]->naming_setting;
    if (setting[0] && !getenv(setting[0]) && !add_variable(&next, setting[0], setting[1]))
      return false;
  }
  return true;
}

void jit_files_note(struct jit_files *files, const struct process *process) {
  struct noted_process *noted = hash_map_get(&files->processes, process->pid);
  if (!files->variables[0]) return;
  if (!noted) {
    noted = calloc(1, sizeof *noted);
    if (!noted || !hash_map_put(&files->processes, process->pid, noted)) return free(noted);
    noted->pid = process->pid;
  }
  for (uint32_t i = 0; i < process->space->count; i++) {
    const struct mapped_file *file = process->space->mappings[i].file;
    if (file) noted->maps_runtime[runtimes_guess_from_path(file->path)] = true;
  }
}

void jit_files_deinit(struct jit_files *files) {
  struct noted_process *noted;
  HASH_MAP_EACH (noted, &files->processes) {
    for (uint32_t id = 0; id < RUNTIME_ID_LIMIT; id++) {
      if (files->is_asked[id])
        runtimes[id]->remove_files(&(struct launched_process){noted->pid, noted->maps_runtime[id]});
    }
  }
  hash_map_free_all(&files->processes);
  jit_folder_deinit(&files->folder);
  for (char **variable = files->variables; *variable; variable++) free(*variable);
}
