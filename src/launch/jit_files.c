#include "src/launch/jit_files.h"

#include "src/profiling/runtimes/runtimes.h"

struct noted_process {
  pid_t pid;
  bool maps_runtime[RUNTIME_ID_LIMIT];  // As in a launched_process.
};

bool jit_files_init(struct jit_files *files) {
  char **next = files->variables;
  for (uint32_t id = 0; id < RUNTIME_ID_LIMIT; id++) {
    char *variable = NULL;
    if (runtimes[id]->make_variable && !runtimes[id]->make_variable(&variable)) return false;
    if (variable) *next++ = variable;
    files->is_asked[id] = variable;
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
  for (char **variable = files->variables; *variable; variable++) free(*variable);
}
