#include "src/launch/jit_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "src/base/file.h"
#include "src/base/handle.h"
#include "src/profiling/runtimes/runtimes.h"

enum { SWEEP_AFTER_MS = 30, MAX_FOLDERS = 8 };

struct noted_process {
  pid_t pid;
  bool is_dotnet;
  bool wants_map, wants_log;  // Whether its own flags ask for those.
  bool is_due;
  // Its working folders. With a map, V8 also starts a log there for each of its threads.
  VECTOR(char *) folders;
};

bool jit_files_init(struct jit_files *files) {
  const char *own = getenv("NODE_OPTIONS") ?: "";
  files->asks_dotnet = !getenv("DOTNET_PerfMapEnabled") && !getenv("COMPlus_PerfMapEnabled");
  if (files->asks_dotnet) files->variables[1] = "DOTNET_PerfMapEnabled=1";
  if (asprintf(files->variables, "NODE_OPTIONS=%s%s" NODE_NAMING_FLAGS, own, *own ? " " : "") >= 0)
    return true;
  files->variables[0] = NULL;
  return false;
}

static size_t count_in(const struct buffer *words, const char *text) {
  size_t count = 0;
  for (size_t i = 0; i + strlen(text) <= words->size; i++)
    count += !memcmp(words->data + i, text, strlen(text));
  return count;
}

// One that has already ended is taken to have had our options.
static void read_wishes(struct noted_process *noted, const struct process *process) {
  AUTO_BUFFER struct buffer words = {0};
  proc_file_read(&(struct proc){0}, &words, MIB, process->pid, "environ");
  size_t ours = words.size ? MIN(count_in(&words, NODE_NAMING_FLAGS), 1) : 0;
  buffer_append(&words, process->cmdline.data, process->cmdline.size);
  noted->wants_map =
      count_in(&words, "--perf-basic-prof") + count_in(&words, "--perf_basic_prof") > ours;
  noted->wants_log = count_in(&process->cmdline, "--prof") || count_in(&process->cmdline, "--log");
}

static void add_folder(struct noted_process *noted) {
  char *folder = proc_file_read_link(&(struct proc){0}, noted->pid, "cwd") ?: strdup(".");
  bool is_new = folder && noted->folders.count < MAX_FOLDERS;
  VECTOR_EACH (known, &noted->folders) is_new = is_new && strcmp(*known, folder) != 0;
  if (!is_new || !VECTOR_PUSH(&noted->folders, folder)) free(folder);
}

// Only V8 starts a map with its builtins.
static bool has_our_v8_map(const struct noted_process *noted) {
  AUTO_BUFFER struct buffer path = {0}, start = {0};
  AUTO_CLOSE int map = open(buffer_format(&path, "/tmp/perf-%d.map", noted->pid),
                            O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  return !noted->wants_map && map >= 0 && file_read_fd(&start, KIB, map) &&
         count_in(&start, " Builtin:");
}

static void remove_logs(const struct noted_process *noted) {
  AUTO_BUFFER struct buffer text = {0};
  const char *glob = buffer_format(&text, "isolate-0x*-%d-v8.log", noted->pid);
  if (noted->wants_log || !has_our_v8_map(noted)) return;
  VECTOR_EACH (path, &noted->folders) {
    DIR *folder = opendir(*path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
      if (!fnmatch(glob, entry->d_name, 0)) unlinkat(dirfd(folder), entry->d_name, 0);
    if (folder) closedir(folder);
  }
}

// A log would otherwise show among the program's own files, as in what `npm pack` packs.
static void sweep(uv_timer_t *timer) {
  struct noted_process *noted;
  HASH_MAP_EACH (noted, &((struct jit_files *)timer->data)->processes) {
    if (noted->is_due) remove_logs(noted);
    noted->is_due = false;
  }
}

static bool runs_dotnet(const struct address_space *space) {
  for (const struct mapping *each = space->mappings; each < space->mappings + space->count;
       each++) {
    if (each->file &&
        !fnmatch("@(*/libcoreclr.so|/memfd:doublemapper)", each->file->path, FNM_EXTMATCH))
      return true;
  }
  return false;
}

void jit_files_note(struct jit_files *files, uv_loop_t *loop, const struct process *process) {
  struct noted_process *noted = hash_map_get(&files->processes, process->pid);
  if (!files->variables[0]) return;
  if (!noted) {
    noted = calloc(1, sizeof *noted);
    if (!noted || !hash_map_put(&files->processes, process->pid, noted)) return free(noted);
    noted->pid = process->pid;
    read_wishes(noted, process);
  }
  noted->is_dotnet = noted->is_dotnet || runs_dotnet(process->space);
  noted->is_due = true;
  add_folder(noted);
  files->timer = files->timer ?: handle_new_timer(loop, files);
  if (files->timer) uv_timer_start(files->timer, sweep, SWEEP_AFTER_MS, 0);
}

static void remove_files(const struct jit_files *files, const struct noted_process *noted) {
  AUTO_BUFFER struct buffer path = {0};
  bool is_dotnet = noted->is_dotnet && files->asks_dotnet;
  remove_logs(noted);
  if (is_dotnet || has_our_v8_map(noted))
    unlink(buffer_format(&path, "/tmp/perf-%d.map", noted->pid));
  if (!is_dotnet) return;
  unlink(buffer_format(&path, "/tmp/perfinfo-%d.map", noted->pid));
  unlink(buffer_format(&path, "/tmp/jit-%d.dump", noted->pid));
}

void jit_files_deinit(struct jit_files *files) {
  struct noted_process *noted;
  HASH_MAP_EACH (noted, &files->processes) {
    remove_files(files, noted);
    VECTOR_EACH (folder, &noted->folders) free(*folder);
    VECTOR_FREE(&noted->folders);
  }
  hash_map_free_all(&files->processes);
  handle_close(files->timer);
  free(files->variables[0]);
}
