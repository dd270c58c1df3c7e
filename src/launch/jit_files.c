#include "src/launch/jit_files.h"

#include "src/base/handle.h"
#include "src/profiling/runtimes/runtimes.h"

enum { SWEEP_AFTER_MS = 30, MAX_FOLDERS = 8 };

struct noted_process {
  pid_t pid;
  bool is_due;
  VECTOR(char *) folders;
  // By runtime, as in a launched_process:
  uint32_t user_flags[RUNTIME_ID_LIMIT];
  bool maps_runtime[RUNTIME_ID_LIMIT];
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

static void read_user_flags(struct noted_process *noted, const struct process *process) {
  AUTO_BUFFER struct buffer environment = {0};
  proc_file_read(&(struct proc){0}, &environment, MIB, process->pid, "environ");
  for (uint32_t id = 0; id < RUNTIME_ID_LIMIT; id++) {
    if (!runtimes[id]->read_user_flags) continue;
    noted->user_flags[id] =
        runtimes[id]->read_user_flags(cursor_over(environment.data, environment.size),
                                      cursor_over(process->cmdline.data, process->cmdline.size));
  }
}

static void add_folder(struct noted_process *noted) {
  char *folder = proc_file_read_link(&(struct proc){0}, noted->pid, "cwd") ?: strdup(".");
  bool is_new = folder && noted->folders.count < MAX_FOLDERS;
  VECTOR_EACH (known, &noted->folders) is_new = is_new && strcmp(*known, folder) != 0;
  if (!is_new || !VECTOR_PUSH(&noted->folders, folder)) free(folder);
}

static void remove_files(const struct jit_files *files, const struct noted_process *noted,
                         bool is_recording_over) {
  for (uint32_t id = 0; id < RUNTIME_ID_LIMIT; id++) {
    if (!files->is_asked[id]) continue;
    runtimes[id]->remove_files(
        &(struct launched_process){noted->pid, noted->user_flags[id], noted->maps_runtime[id],
                                   is_recording_over, noted->folders.items, noted->folders.count});
  }
}

static void sweep(uv_timer_t *timer) {
  const struct jit_files *files = timer->data;
  struct noted_process *noted;
  HASH_MAP_EACH (noted, &files->processes) {
    if (noted->is_due) remove_files(files, noted, false);
    noted->is_due = false;
  }
}

void jit_files_note(struct jit_files *files, uv_loop_t *loop, const struct process *process) {
  struct noted_process *noted = hash_map_get(&files->processes, process->pid);
  if (!files->variables[0]) return;
  if (!noted) {
    noted = calloc(1, sizeof *noted);
    if (!noted || !hash_map_put(&files->processes, process->pid, noted)) return free(noted);
    noted->pid = process->pid;
    read_user_flags(noted, process);
  }
  for (uint32_t i = 0; i < process->space->count; i++) {
    const struct mapped_file *file = process->space->mappings[i].file;
    if (file) noted->maps_runtime[runtimes_guess_from_path(file->path)] = true;
  }
  noted->is_due = true;
  add_folder(noted);
  files->timer = files->timer ?: handle_new_timer(loop, files);
  if (files->timer) uv_timer_start(files->timer, sweep, SWEEP_AFTER_MS, 0);
}

void jit_files_deinit(struct jit_files *files) {
  struct noted_process *noted;
  HASH_MAP_EACH (noted, &files->processes) {
    remove_files(files, noted, true);
    VECTOR_EACH (folder, &noted->folders) free(*folder);
    VECTOR_FREE(&noted->folders);
  }
  hash_map_free_all(&files->processes);
  handle_close(files->timer);
  for (char **variable = files->variables; *variable; variable++) free(*variable);
}
